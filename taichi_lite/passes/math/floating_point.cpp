#include "taichi_lite/passes/math/floating_point.h"

#include <cmath>
#include <cstddef>
#include <span>

namespace taichi_lite::passes::math {
namespace {

// Horner's rule on every `stride`th coefficient.
Term horner(Term x, std::span<const double> coefficients, std::size_t stride) {
  const Term constant = x.real(coefficients.front());
  if (coefficients.size() <= stride) return constant;
  return mul_add(horner(x, coefficients.subspan(stride), stride), x, constant);
}

// Veltkamp's split, into halves so short that the product of any two is exact.
Pair halves(Term x) {
  const Term scaled = x * (power_of_two((x.fraction_bits() / 2) + 1) + 1);
  const Term high = scaled - (scaled - x);
  return {high, x - high};
}

}  // namespace

double power_of_two(int exponent) { return std::ldexp(1.0, exponent); }

double smallest_normal(Term like) { return power_of_two(1 - like.exponent_bias()); }

Term to_bits(Term x) { return bit_cast(x, signed_integer(bit_width(x.dtype()))); }

Term from_bits(Term bits) {
  return bit_cast(bits, bit_width(bits.dtype()) == 32 ? DType::f32 : DType::f64);
}

std::int64_t bits_of(Term like, double number) {
  return static_cast<std::int64_t>(encode_float(like.dtype(), number));
}

Term has_sign(Term x) { return to_bits(x) < 0; }

Term flip_sign(Term x, Term sign) { return from_bits(to_bits(x) ^ (sign & bits_of(x, -0.0))); }

Term at_most(Term x, double limit) { return select(x > limit, limit, x); }

Term at_least(Term x, double limit) { return select(x < limit, limit, x); }

double rounding_offset(Term like) { return 1.5 * power_of_two(like.fraction_bits()); }

Term polynomial(Term x, const Table<double>& table) {
  const std::span<const double> coefficients = x.row(table);
  if (coefficients.size() < 8) return horner(x, coefficients, 1);
  // Odd and even terms in two chains halve the latency. The constant term comes last, so that only
  // one rounding happens at its magnitude.
  const Term square = x * x;
  const Term odd = horner(square, coefficients.subspan(1), 2);
  const Term even = horner(square, coefficients.subspan(2), 2);
  return mul_add(mul_add(even, x, odd), x, coefficients.front());
}

Pair exact_sum(Term larger, Term smaller) {
  const Term sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

Pair exact_product(Term a, Term b) {
  const Term product = a * b;
  if (a.fused()) return {product, mul_add(a, b, -product)};
  const Pair first = halves(a);
  const Pair second = halves(b);
  Term error = (first.high * second.high) - product;
  error = mul_add(first.high, second.low, error);
  error = mul_add(first.low, second.high, error);
  return {product, mul_add(first.low, second.low, error)};
}

Pair truncate(Term x, int bits) {
  const Term high = from_bits(to_bits(x) & -(std::int64_t{1} << (x.fraction_bits() + 1 - bits)));
  return {high, x - high};
}

}  // namespace taichi_lite::passes::math
