#include "taichi_lite/ir/derivatives.h"

#include <numbers>

#include "taichi_lite/ir/builder.h"

namespace taichi_lite::ir::derivative {
namespace {

Value like(Builder& b, Value model, double number) { return b.real(model->dtype(), number); }
Value square(Builder& b, Value x) { return b.binary(Op::mul, x, x); }

Value times(Builder& b, Value factor, Value slope) {
  return unless_zero(b, factor, b.binary(Op::mul, factor, slope));
}

Value over(Builder& b, Value factor, Value divisor) {
  return unless_zero(b, factor, b.binary(Op::div, factor, divisor));
}

// The factor for one operand if the condition holds, and for the other if not.
Value chosen(Builder& b, Value condition, bool if_true, Value factor) {
  const Value nothing = like(b, factor, 0);
  return b.select(condition, if_true ? factor : nothing, if_true ? nothing : factor);
}

// 1 - x^2, without cancellation near 1.
Value one_minus_square(Builder& b, Value x) {
  const Value unit = like(b, x, 1);
  return b.binary(Op::mul, b.binary(Op::sub, unit, x), b.binary(Op::add, unit, x));
}

}  // namespace

Value unless_zero(Builder& builder, Value factor, Value term) {
  const Value nothing = like(builder, factor, 0);
  return builder.select(builder.binary(Op::equal, factor, nothing), nothing, term);
}

Value zero(Builder& /*b*/, const Partial& /*at*/, Value /*factor*/) { return nullptr; }
Value one(Builder& /*b*/, const Partial& /*at*/, Value factor) { return factor; }
Value neg(Builder& b, const Partial& /*at*/, Value factor) { return b.unary(Op::neg, factor); }

Value sub(Builder& b, const Partial& at, Value factor) {
  return at.operand == 0 ? factor : b.unary(Op::neg, factor);
}

Value select(Builder& b, const Partial& at, Value factor) {
  return chosen(b, at.operands[0], at.operand == 1, factor);
}

Value of_value(Builder& /*b*/, const Partial& at, Value factor) {
  return at.operand == 0 ? factor : nullptr;
}

Value of_stand_in(Builder& /*b*/, const Partial& at, Value factor) {
  return at.operand == 1 ? factor : nullptr;
}

Value mul(Builder& b, const Partial& at, Value factor) {
  return b.binary(Op::mul, factor, at.operands[1 - at.operand]);
}

Value mul_add(Builder& b, const Partial& at, Value factor) {
  return at.operand == 2 ? factor : mul(b, at, factor);
}

Value abs(Builder& b, const Partial& at, Value factor) {
  const Value x = at.operands[0];
  const Value nothing = like(b, x, 0);
  return b.select(b.binary(Op::less, x, nothing), b.unary(Op::neg, factor),
                  b.select(b.binary(Op::less, nothing, x), factor, nothing));
}

// A tie goes to the second operand, which is where the builder puts a constant.
Value extremum(Builder& b, const Partial& at, Value factor) {
  return chosen(b, b.binary(Op::equal, at.result, at.operands[1]), at.operand == 1, factor);
}

Value div(Builder& b, const Partial& at, Value factor) {
  const Value quotient = b.binary(Op::div, factor, at.operands[1]);
  if (at.operand == 0) return unless_zero(b, factor, quotient);
  return unless_zero(b, factor, b.unary(Op::neg, b.binary(Op::mul, quotient, at.result)));
}

// The result is x - n y for a whole number n.
Value remainder(Builder& b, const Partial& at, Value factor) {
  if (at.operand == 0) return factor;
  const Value removed = b.binary(Op::sub, at.result, at.operands[0]);
  return times(b, factor, b.unary(Op::round_even, b.binary(Op::div, removed, at.operands[1])));
}

Value sqrt(Builder& b, const Partial& at, Value factor) {
  return over(b, factor, b.binary(Op::add, at.result, at.result));
}

Value exp(Builder& b, const Partial& at, Value factor) { return times(b, factor, at.result); }
Value log(Builder& b, const Partial& at, Value factor) { return over(b, factor, at.operands[0]); }

Value log2(Builder& b, const Partial& at, Value factor) {
  return b.binary(Op::mul, log(b, at, factor), like(b, factor, std::numbers::log2e));
}

Value sin(Builder& b, const Partial& at, Value factor) {
  return times(b, factor, b.unary(Op::cos, at.operands[0]));
}

Value cos(Builder& b, const Partial& at, Value factor) {
  return times(b, factor, b.unary(Op::neg, b.unary(Op::sin, at.operands[0])));
}

Value tan(Builder& b, const Partial& at, Value factor) {
  return times(b, factor, b.binary(Op::add, square(b, at.result), like(b, factor, 1)));
}

Value asin(Builder& b, const Partial& at, Value factor) {
  return over(b, factor, b.unary(Op::sqrt, one_minus_square(b, at.operands[0])));
}

Value acos(Builder& b, const Partial& at, Value factor) {
  return b.unary(Op::neg, asin(b, at, factor));
}

Value tanh(Builder& b, const Partial& at, Value factor) {
  return times(b, factor, one_minus_square(b, at.result));
}

Value atan2(Builder& b, const Partial& at, Value factor) {
  const Value y = at.operands[0];
  const Value x = at.operands[1];
  const Value across = at.operand == 0 ? x : b.unary(Op::neg, y);
  return times(b, factor, b.binary(Op::div, across, b.binary(Op::add, square(b, x), square(b, y))));
}

// x^0 is flat in x, and 0^y in y.
Value pow(Builder& b, const Partial& at, Value factor) {
  const Value x = at.operands[0];
  const Value y = at.operands[1];
  if (at.operand == 1) return times(b, factor, times(b, at.result, b.unary(Op::log, x)));
  const Value lower = b.binary(Op::pow, x, b.binary(Op::sub, y, like(b, y, 1)));
  return times(b, factor, times(b, y, lower));
}

}  // namespace taichi_lite::ir::derivative
