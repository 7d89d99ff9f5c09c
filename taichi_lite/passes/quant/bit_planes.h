// Integer arithmetic on all the elements of a word at once.
#pragma once

#include <optional>
#include <span>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// An integer for each position in a word. Bit `p` of `bits[k]` is bit `k` of the one at `p`, so a
// sum is a chain of logic gates, each of which is one instruction for the whole word.
struct Planes {
  DType dtype = DType::u1;
  ir::Values bits;
  Bits most = ~Bits{0};  // no integer's bit pattern exceeds it, which keeps sums from growing
};

// Gates on constants fold, so small numbers cost little whatever their type.
class PlaneArithmetic {
 public:
  PlaneArithmetic(ir::GraphBuilder& builder, DType word) : builder_(builder), word_(word) {}

  [[nodiscard]] ir::Value zeros() const { return builder_.constant(word_, 0); }
  [[nodiscard]] ir::Value ones() const { return builder_.constant(word_, bit_mask(word_)); }
  // For each position, the bit of one word or the other.
  ir::Value blend(ir::Value mask, ir::Value if_set, ir::Value if_clear);

  // The same integer at every position.
  Planes broadcast(ir::Value scalar);
  // Each position's own number.
  Planes positions(DType type);
  // A one-bit integer, extended to a type.
  Planes from_bit(ir::Value bit, bool is_signed, DType type);

  // Nothing for an op that has no such form, as a division has not.
  std::optional<Planes> apply(ir::Op op, DType type, std::span<const Planes> operands);

  // How many have been built, needed or not.
  [[nodiscard]] int gates() const { return gates_; }

 private:
  ir::Value gate(ir::Op op, ir::Value left, ir::Value right);
  ir::Value inverted(ir::Value bit) { return builder_.unary(ir::Op::bit_not, bit); }
  [[nodiscard]] Planes bounded(Planes planes, Bits most = ~Bits{0}) const;
  [[nodiscard]] std::optional<Bits> constant_of(const Planes& planes) const;

  Planes bitwise(ir::Op op, const Planes& left, const Planes& right);
  Planes complement(Planes planes);
  Planes sum(const Planes& left, const Planes& right, bool carry);
  Planes product(const Planes& left, const Planes& right);
  Planes shifted(const Planes& planes, int left_by);
  Planes choose(ir::Value mask, const Planes& if_set, const Planes& if_clear);
  Planes converted(const Planes& planes, DType type);
  ir::Value differs(const Planes& left, const Planes& right);
  ir::Value is_less(const Planes& left, const Planes& right);

  ir::GraphBuilder& builder_;
  DType word_;
  int gates_ = 0;
};

}  // namespace taichi_lite::passes
