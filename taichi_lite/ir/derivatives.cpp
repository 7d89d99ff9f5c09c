#include "taichi_lite/ir/derivatives.h"

#include <numbers>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::ir::derivative {
namespace {

Value like(GraphBuilder& b, Value model, double number) { return b.real(model->dtype(), number); }
Value square(GraphBuilder& b, Value x) { return b.binary(Op::mul, x, x); }

Value times(GraphBuilder& b, Value factor, Value slope) {
  return unless_zero(b, factor, b.binary(Op::mul, factor, slope));
}

Value over(GraphBuilder& b, Value factor, Value divisor) {
  return unless_zero(b, factor, b.binary(Op::div, factor, divisor));
}

// The factor for one operand if the condition holds, and for the other if not.
Value chosen(GraphBuilder& b, Value condition, bool if_true, Value factor) {
  const Value nothing = like(b, factor, 0);
  return b.select(condition, if_true ? factor : nothing, if_true ? nothing : factor);
}

// 1 - x^2, without cancellation near 1.
Value one_minus_square(GraphBuilder& b, Value x) {
  const Value unit = like(b, x, 1);
  return b.binary(Op::mul, b.binary(Op::sub, unit, x), b.binary(Op::add, unit, x));
}

}  // namespace

Value unless_zero(GraphBuilder& builder, Value factor, Value term) {
  const Value nothing = like(builder, factor, 0);
  return builder.select(builder.binary(Op::equal, factor, nothing), nothing, term);
}

Value zero(GraphBuilder& /*b*/, const Partial& /*at*/, Value /*factor*/) { return nullptr; }
Value one(GraphBuilder& /*b*/, const Partial& /*at*/, Value factor) { return factor; }
Value neg(GraphBuilder& b, const Partial& /*at*/, Value factor) { return b.unary(Op::neg, factor); }

Value sub(GraphBuilder& b, const Partial& at, Value factor) {
  return at.operand == 0 ? factor : b.unary(Op::neg, factor);
}

Value select(GraphBuilder& b, const Partial& at, Value factor) {
  return chosen(b, at.first(), at.operand == 1, factor);
}

Value of_value(GraphBuilder& /*b*/, const Partial& at, Value factor) {
  return at.operand == 0 ? factor : nullptr;
}

Value of_stand_in(GraphBuilder& /*b*/, const Partial& at, Value factor) {
  return at.operand == 1 ? factor : nullptr;
}

Value mul(GraphBuilder& b, const Partial& at, Value factor) {
  return b.binary(Op::mul, factor, at.operand == 0 ? at.second() : at.first());
}

Value mul_add(GraphBuilder& b, const Partial& at, Value factor) {
  return at.operand == 2 ? factor : mul(b, at, factor);
}

Value abs(GraphBuilder& b, const Partial& at, Value factor) {
  const Value x = at.first();
  const Value nothing = like(b, x, 0);
  return b.select(b.binary(Op::less, x, nothing), b.unary(Op::neg, factor),
                  b.select(b.binary(Op::less, nothing, x), factor, nothing));
}

// A tie goes to the second operand, which is where the builder puts a constant.
Value extremum(GraphBuilder& b, const Partial& at, Value factor) {
  return chosen(b, b.binary(Op::equal, at.result, at.second()), at.operand == 1, factor);
}

Value div(GraphBuilder& b, const Partial& at, Value factor) {
  const Value quotient = b.binary(Op::div, factor, at.second());
  if (at.operand == 0) return unless_zero(b, factor, quotient);
  return unless_zero(b, factor, b.unary(Op::neg, b.binary(Op::mul, quotient, at.result)));
}

// The result is x - n y for a whole number n.
Value remainder(GraphBuilder& b, const Partial& at, Value factor) {
  if (at.operand == 0) return factor;
  const Value removed = b.binary(Op::sub, at.result, at.first());
  return times(b, factor, b.unary(Op::round_even, b.binary(Op::div, removed, at.second())));
}

Value sqrt(GraphBuilder& b, const Partial& at, Value factor) {
  return over(b, factor, b.binary(Op::add, at.result, at.result));
}

Value exp(GraphBuilder& b, const Partial& at, Value factor) { return times(b, factor, at.result); }
Value log(GraphBuilder& b, const Partial& at, Value factor) { return over(b, factor, at.first()); }

Value log2(GraphBuilder& b, const Partial& at, Value factor) {
  return b.binary(Op::mul, log(b, at, factor), like(b, factor, std::numbers::log2e));
}

Value sin(GraphBuilder& b, const Partial& at, Value factor) {
  return times(b, factor, b.unary(Op::cos, at.first()));
}

Value cos(GraphBuilder& b, const Partial& at, Value factor) {
  return times(b, factor, b.unary(Op::neg, b.unary(Op::sin, at.first())));
}

Value tan(GraphBuilder& b, const Partial& at, Value factor) {
  return times(b, factor, b.binary(Op::add, square(b, at.result), like(b, factor, 1)));
}

Value asin(GraphBuilder& b, const Partial& at, Value factor) {
  return over(b, factor, b.unary(Op::sqrt, one_minus_square(b, at.first())));
}

Value acos(GraphBuilder& b, const Partial& at, Value factor) {
  return b.unary(Op::neg, asin(b, at, factor));
}

Value tanh(GraphBuilder& b, const Partial& at, Value factor) {
  return times(b, factor, one_minus_square(b, at.result));
}

Value atan2(GraphBuilder& b, const Partial& at, Value factor) {
  const Value y = at.first();
  const Value x = at.second();
  const Value across = at.operand == 0 ? x : b.unary(Op::neg, y);
  return times(b, factor, b.binary(Op::div, across, b.binary(Op::add, square(b, x), square(b, y))));
}

// x^0 is flat in x, and 0^y in y.
Value pow(GraphBuilder& b, const Partial& at, Value factor) {
  const Value x = at.first();
  const Value y = at.second();
  if (at.operand == 1) return times(b, factor, times(b, at.result, b.unary(Op::log, x)));
  const Value lower = b.binary(Op::pow, x, b.binary(Op::sub, y, like(b, y, 1)));
  return times(b, factor, times(b, y, lower));
}

}  // namespace taichi_lite::ir::derivative
