// An IR value with C++ operators, so that the math functions read as formulas.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes::math {

// Constants that differ between the two precisions.
template <typename T>
struct Table {
  std::initializer_list<T> f32;
  std::initializer_list<T> f64;
};

class Quantity {
 public:
  // `fused` says whether the target rounds `mul_add` once.
  Quantity(ir::GraphBuilder& builder, ir::Value value, bool fused)
      : builder_(&builder), value_(value), fused_(fused) {}

  [[nodiscard]] ir::GraphBuilder& builder() const { return *builder_; }
  [[nodiscard]] ir::Value value() const { return value_; }
  [[nodiscard]] bool fused() const { return fused_; }
  [[nodiscard]] DType dtype() const { return value_->dtype(); }

  // Other values of the same graph. Constants take this quantity's type.
  [[nodiscard]] Quantity with(ir::Value value) const { return {*builder_, value, fused_}; }
  [[nodiscard]] Quantity real(double number) const { return with(builder_->real(dtype(), number)); }
  [[nodiscard]] Quantity integer(std::int64_t number) const {
    return with(builder_->integer(dtype(), number));
  }

  // The rest is for f32 and f64.
  [[nodiscard]] bool is_f32() const { return dtype() == DType::f32; }
  [[nodiscard]] int fraction_bits() const { return is_f32() ? 23 : 52; }
  [[nodiscard]] int exponent_bias() const { return is_f32() ? 127 : 1023; }
  template <typename T>
  [[nodiscard]] std::span<const T> row(const Table<T>& table) const {
    return is_f32() ? table.f32 : table.f64;
  }

 private:
  ir::GraphBuilder* builder_;
  ir::Value value_;
  bool fused_;
};

// A quantity, or a number that takes the type of the quantity beside it.
class Operand {
 public:
  Operand(Quantity quantity) : quantity_(quantity) {}
  Operand(double number) : real_(number) {}
  Operand(std::int64_t number) : integer_(number) {}
  Operand(int number) : integer_(number) {}

  [[nodiscard]] Quantity beside(const Operand& other) const;

 private:
  std::optional<Quantity> quantity_;
  std::optional<double> real_;
  std::int64_t integer_ = 0;
};

Quantity unary(ir::Op op, Quantity operand);
Quantity binary(ir::Op op, const Operand& left, const Operand& right);

inline Quantity operator-(Quantity a) { return unary(ir::Op::neg, a); }
inline Quantity operator!(Quantity a) { return unary(ir::Op::bit_not, a); }
inline Quantity operator+(const Operand& a, const Operand& b) { return binary(ir::Op::add, a, b); }
inline Quantity operator-(const Operand& a, const Operand& b) { return binary(ir::Op::sub, a, b); }
inline Quantity operator*(const Operand& a, const Operand& b) { return binary(ir::Op::mul, a, b); }
inline Quantity operator/(const Operand& a, const Operand& b) { return binary(ir::Op::div, a, b); }
inline Quantity operator&(const Operand& a, const Operand& b) {
  return binary(ir::Op::bit_and, a, b);
}
inline Quantity operator|(const Operand& a, const Operand& b) {
  return binary(ir::Op::bit_or, a, b);
}
inline Quantity operator^(const Operand& a, const Operand& b) {
  return binary(ir::Op::bit_xor, a, b);
}
inline Quantity operator<<(Quantity a, const Operand& b) {
  return binary(ir::Op::shift_left, a, b);
}
inline Quantity operator>>(Quantity a, const Operand& b) {
  return binary(ir::Op::shift_right, a, b);
}
inline Quantity operator<(Quantity a, const Operand& b) { return binary(ir::Op::less, a, b); }
inline Quantity operator>(Quantity a, const Operand& b) { return binary(ir::Op::less, b, a); }
inline Quantity operator<=(Quantity a, const Operand& b) {
  return binary(ir::Op::less_equal, a, b);
}
inline Quantity operator>=(Quantity a, const Operand& b) {
  return binary(ir::Op::less_equal, b, a);
}
inline Quantity equal(Quantity a, const Operand& b) { return binary(ir::Op::equal, a, b); }
inline Quantity differs(Quantity a, const Operand& b) { return binary(ir::Op::not_equal, a, b); }
inline Quantity is_nan(Quantity x) { return differs(x, x); }
inline Quantity abs(Quantity x) { return unary(ir::Op::abs, x); }
inline Quantity sqrt(Quantity x) { return unary(ir::Op::sqrt, x); }
inline Quantity floor(Quantity x) { return unary(ir::Op::floor, x); }
inline Quantity trunc(Quantity x) { return unary(ir::Op::trunc, x); }

Quantity select(Quantity condition, const Operand& if_true, const Operand& if_false);
// a * b + c. It is rounded once if the quantities are `fused`, and twice otherwise.
Quantity mul_add(Quantity a, const Operand& b, const Operand& c);
Quantity cast(Quantity x, DType type);
Quantity bit_cast(Quantity x, DType type);

using Quantities = std::vector<Quantity>;

// Gives `usual` unless the condition holds. The rare side runs only if some lane needs it.
Quantities unless(Quantity condition, const Quantities& usual,
                  const std::function<Quantities()>& rare);
// Repeats `body`, from one state to the next, until it meets an `exit_if` that holds.
Quantities loop(const Quantities& initial,
                const std::function<Quantities(const Quantities&)>& body);
void exit_if(Quantity condition, const Quantities& results);

}  // namespace taichi_lite::passes::math
