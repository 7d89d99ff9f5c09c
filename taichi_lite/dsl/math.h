// Casts and elementwise functions.
#pragma once

#include "taichi_lite/dsl/value.h"

namespace taichi_lite::dsl {

namespace detail {

template <typename T>
Value<T> apply(Unary op, const Value<T>& operand, Where where) {
  return Access::make<Value<T>>(unary(op, term_of(operand), where));
}

template <typename T>
Value<T> on_floats(Unary op, const Value<T>& operand, Where where) {
  static_assert(form_of<T>.may_be_float(), "this function takes floats; use cast<T>() first");
  return apply(op, operand, where);
}

template <typename T>
Value<T> on_integers(Unary op, const Value<T>& operand, Where where) {
  static_assert(form_of<T>.may_be_integer(), "this function takes integers");
  return apply(op, operand, where);
}

}  // namespace detail

// Converts each entry to the scalar type `To`. A float rounds toward zero to an integer.
template <detail::Number To, typename T>
auto cast(const Value<T>& value, detail::Where where = detail::Where::current()) {
  return detail::typed<detail::form_of<T>.with(dtype_of<To>)>(
      detail::cast(detail::term_of(value), dtype_of<To>, where));
}

inline Value<Dynamic> cast(const Value<Dynamic>& value, DType to,
                           detail::Where where = detail::Where::current()) {
  return detail::Access::make<Value<Dynamic>>(detail::cast(detail::term_of(value), to, where));
}

template <detail::Number To, typename T>
auto bit_cast(const Value<T>& value, detail::Where where = detail::Where::current()) {
  constexpr detail::Form from = detail::form_of<T>;
  static_assert(from.dynamic || bit_width(from.dtype) == bit_width(dtype_of<To>),
                "bit_cast needs types of one width");
  return detail::typed<from.with(dtype_of<To>)>(
      detail::bit_cast(detail::term_of(value), dtype_of<To>, where));
}

inline Value<Dynamic> bit_cast(const Value<Dynamic>& value, DType to,
                               detail::Where where = detail::Where::current()) {
  return detail::Access::make<Value<Dynamic>>(detail::bit_cast(detail::term_of(value), to, where));
}

// Elementwise. Both choices are computed; Builder::if_ computes only one.
template <typename T, detail::Operand A, detail::Operand B>
auto select(const Value<T>& condition, const A& if_true, const B& if_false,
            detail::Where where = detail::Where::current()) {
  static_assert(detail::form_of<T>.may_be_integer(), "a condition must hold integers");
  constexpr DType dtype = detail::promoted_form<A, B>().dtype;
  return detail::typed<detail::elementwise_form<Value<T>, A, B>().with(dtype)>(detail::select(
      detail::term_of(condition), detail::term_of(if_true), detail::term_of(if_false), where));
}

template <typename T>
Value<T> abs(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::apply(detail::Unary::abs, x, where);
}

template <typename T>
Value<T> popcount(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_integers(detail::Unary::popcount, x, where);
}

template <typename T>
Value<T> count_leading_zeros(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_integers(detail::Unary::count_leading_zeros, x, where);
}

template <typename T>
Value<T> floor(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::floor, x, where);
}

template <typename T>
Value<T> ceil(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::ceil, x, where);
}

// Ties go away from zero.
template <typename T>
Value<T> round(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::round, x, where);
}

template <typename T>
Value<T> sqrt(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::sqrt, x, where);
}

template <typename T>
Value<T> rsqrt(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::rsqrt, x, where);
}

template <typename T>
Value<T> exp(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::exp, x, where);
}

template <typename T>
Value<T> log(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::log, x, where);
}

template <typename T>
Value<T> log2(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::log2, x, where);
}

template <typename T>
Value<T> sin(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::sin, x, where);
}

template <typename T>
Value<T> cos(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::cos, x, where);
}

template <typename T>
Value<T> tan(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::tan, x, where);
}

template <typename T>
Value<T> asin(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::asin, x, where);
}

template <typename T>
Value<T> acos(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::acos, x, where);
}

template <typename T>
Value<T> tanh(const Value<T>& x, detail::Where where = detail::Where::current()) {
  return detail::on_floats(detail::Unary::tanh, x, where);
}

// In min and max, a number beats a NaN.
template <typename A, typename B>
  requires detail::Operands<A, B>
auto min(const A& left, const B& right, detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::min>(left, right, where);
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto max(const A& left, const B& right, detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::max>(left, right, where);
}

// An integer exponent keeps the base's type.
template <typename A, typename B>
  requires detail::Operands<A, B>
auto pow(const A& base, const B& exponent, detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::pow>(base, exponent, where);
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto atan2(const A& y, const B& x, detail::Where where = detail::Where::current()) {
  static_assert(detail::promoted_form<A, B>().may_be_float() &&
                    (detail::Literal<A> || detail::form<A>.may_be_float()) &&
                    (detail::Literal<B> || detail::form<B>.may_be_float()),
                "this function takes floats; use cast<T>() first");
  return detail::apply<detail::Binary::atan2>(y, x, where);
}

// Python's // and %.
template <typename A, typename B>
  requires detail::Operands<A, B>
auto floor_div(const A& dividend, const B& divisor,
               detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::floor_div>(dividend, divisor, where);
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto floor_mod(const A& dividend, const B& divisor,
               detail::Where where = detail::Where::current()) {
  return detail::apply<detail::Binary::floor_mod>(dividend, divisor, where);
}

template <typename T, detail::Operand A, detail::Operand B>
auto clamp(const Value<T>& x, const A& low, const B& high,
           detail::Where where = detail::Where::current()) {
  return dsl::min(dsl::max(x, low, where), high, where);
}

}  // namespace taichi_lite::dsl
