// Infix arithmetic on IR values of one type, for the formulas of the frontend and the passes.
#pragma once

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::ir {

struct Scalar {
  GraphBuilder* builder = nullptr;
  Value value = nullptr;

  // A constant of the same type.
  [[nodiscard]] Scalar constant(double number) const {
    const DType type = value->dtype();
    return {builder, is_float(type) ? builder->real(type, number)
                                    : builder->integer(type, static_cast<std::int64_t>(number))};
  }
  [[nodiscard]] Scalar with_bits(Bits bits) const {
    return {builder, builder->constant(value->dtype(), bits)};
  }
  [[nodiscard]] Scalar as(DType type) const { return {builder, builder->cast(value, type)}; }
  [[nodiscard]] Scalar apply(Op op) const { return {builder, builder->unary(op, value)}; }
  [[nodiscard]] Scalar apply(Op op, Scalar other) const {
    return {builder, builder->binary(op, value, other.value)};
  }
};

inline Scalar operator-(Scalar a) { return a.apply(Op::neg); }
inline Scalar operator+(Scalar a, Scalar b) { return a.apply(Op::add, b); }
inline Scalar operator-(Scalar a, Scalar b) { return a.apply(Op::sub, b); }
inline Scalar operator*(Scalar a, Scalar b) { return a.apply(Op::mul, b); }
inline Scalar operator/(Scalar a, Scalar b) { return a.apply(Op::div, b); }
inline Scalar operator<(Scalar a, Scalar b) { return a.apply(Op::less, b); }
inline Scalar operator&(Scalar a, Scalar b) { return a.apply(Op::bit_and, b); }
inline Scalar operator|(Scalar a, Scalar b) { return a.apply(Op::bit_or, b); }
inline Scalar operator^(Scalar a, Scalar b) { return a.apply(Op::bit_xor, b); }
inline Scalar operator<<(Scalar a, int n) { return a.apply(Op::shift_left, a.constant(n)); }
inline Scalar operator>>(Scalar a, int n) { return a.apply(Op::shift_right, a.constant(n)); }
inline Scalar operator+(Scalar a, double b) { return a + a.constant(b); }
inline Scalar operator-(Scalar a, double b) { return a - a.constant(b); }
inline Scalar operator*(Scalar a, double b) { return a * a.constant(b); }
inline Scalar operator/(double a, Scalar b) { return b.constant(a) / b; }
inline Scalar operator<(Scalar a, double b) { return a < a.constant(b); }
inline Scalar operator<(double a, Scalar b) { return b.constant(a) < b; }

inline Scalar abs(Scalar a) { return a.apply(Op::abs); }
inline Scalar sqrt(Scalar a) { return a.apply(Op::sqrt); }
inline Scalar max(Scalar a, Scalar b) { return a.apply(Op::max, b); }
inline Scalar with_derivative(Scalar value, Scalar stand_in) {
  return value.apply(Op::with_derivative, stand_in);
}
// The same value, which differentiation takes for a constant.
inline Scalar detached(Scalar a) { return with_derivative(a, a.constant(0)); }
inline Scalar select(Scalar condition, Scalar if_true, Scalar if_false) {
  return {condition.builder,
          condition.builder->select(condition.value, if_true.value, if_false.value)};
}

}  // namespace taichi_lite::ir
