// An IR value with C++ operators, so that the math functions read as formulas.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/ir/builder.h"

namespace taichi_lite::passes::math {

// Constants that differ between the two precisions.
template <typename T>
struct Table {
  std::initializer_list<T> f32;
  std::initializer_list<T> f64;
};

class Term {
 public:
  // `fused` says whether the target rounds `mul_add` once.
  Term(ir::Builder& builder, ir::Value value, bool fused)
      : builder_(&builder), value_(value), fused_(fused) {}

  [[nodiscard]] ir::Builder& builder() const { return *builder_; }
  [[nodiscard]] ir::Value value() const { return value_; }
  [[nodiscard]] bool fused() const { return fused_; }
  [[nodiscard]] DType dtype() const { return value_->dtype(); }

  // Other values of the same graph. Constants take this term's type.
  [[nodiscard]] Term with(ir::Value value) const { return {*builder_, value, fused_}; }
  [[nodiscard]] Term real(double number) const { return with(builder_->real(dtype(), number)); }
  [[nodiscard]] Term integer(std::int64_t number) const {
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
  ir::Builder* builder_;
  ir::Value value_;
  bool fused_;
};

// A term, or a number that takes the type of the term beside it.
class Operand {
 public:
  Operand(Term term) : term_(term) {}
  Operand(double number) : real_(number) {}
  Operand(std::int64_t number) : integer_(number) {}
  Operand(int number) : integer_(number) {}

  [[nodiscard]] Term beside(const Operand& other) const;

 private:
  std::optional<Term> term_;
  std::optional<double> real_;
  std::int64_t integer_ = 0;
};

Term unary(ir::Op op, Term operand);
Term binary(ir::Op op, const Operand& left, const Operand& right);

inline Term operator-(Term a) { return unary(ir::Op::neg, a); }
inline Term operator!(Term a) { return unary(ir::Op::bit_not, a); }
inline Term operator+(const Operand& a, const Operand& b) { return binary(ir::Op::add, a, b); }
inline Term operator-(const Operand& a, const Operand& b) { return binary(ir::Op::sub, a, b); }
inline Term operator*(const Operand& a, const Operand& b) { return binary(ir::Op::mul, a, b); }
inline Term operator/(const Operand& a, const Operand& b) { return binary(ir::Op::div, a, b); }
inline Term operator&(const Operand& a, const Operand& b) { return binary(ir::Op::bit_and, a, b); }
inline Term operator|(const Operand& a, const Operand& b) { return binary(ir::Op::bit_or, a, b); }
inline Term operator^(const Operand& a, const Operand& b) { return binary(ir::Op::bit_xor, a, b); }
inline Term operator<<(Term a, const Operand& b) { return binary(ir::Op::shift_left, a, b); }
inline Term operator>>(Term a, const Operand& b) { return binary(ir::Op::shift_right, a, b); }
inline Term operator<(Term a, const Operand& b) { return binary(ir::Op::less, a, b); }
inline Term operator>(Term a, const Operand& b) { return binary(ir::Op::less, b, a); }
inline Term operator<=(Term a, const Operand& b) { return binary(ir::Op::less_equal, a, b); }
inline Term operator>=(Term a, const Operand& b) { return binary(ir::Op::less_equal, b, a); }
inline Term equal(Term a, const Operand& b) { return binary(ir::Op::equal, a, b); }
inline Term differs(Term a, const Operand& b) { return binary(ir::Op::not_equal, a, b); }
inline Term is_nan(Term x) { return differs(x, x); }
inline Term abs(Term x) { return unary(ir::Op::abs, x); }
inline Term sqrt(Term x) { return unary(ir::Op::sqrt, x); }
inline Term floor(Term x) { return unary(ir::Op::floor, x); }
inline Term trunc(Term x) { return unary(ir::Op::trunc, x); }

Term select(Term condition, const Operand& if_true, const Operand& if_false);
// a * b + c. It is rounded once if the terms are `fused`, and twice otherwise.
Term mul_add(Term a, const Operand& b, const Operand& c);
Term cast(Term x, DType type);
Term bit_cast(Term x, DType type);

using Terms = std::vector<Term>;

// Gives `usual` unless the condition holds. The rare side runs only if some lane needs it.
Terms unless(Term condition, const Terms& usual, const std::function<Terms()>& rare);
// Repeats `body`, from one state to the next, until it meets an `exit_if` that holds.
Terms loop(const Terms& initial, const std::function<Terms(const Terms&)>& body);
void exit_if(Term condition, const Terms& results);

}  // namespace taichi_lite::passes::math
