#include "taichi_lite/passes/math/floating_point.h"

#include <cmath>
#include <cstddef>
#include <span>

namespace taichi_lite::passes::math {
namespace {

// Horner's rule on every `stride`th coefficient.
Quantity horner(Quantity x, std::span<const double> coefficients, std::size_t stride) {
  const Quantity constant = x.real(coefficients.front());
  if (coefficients.size() <= stride) return constant;
  return mul_add(horner(x, coefficients.subspan(stride), stride), x, constant);
}

// Veltkamp's split, into halves so short that the product of any two is exact.
Pair halves(Quantity x) {
  const Quantity scaled = x * (power_of_two((x.fraction_bits() / 2) + 1) + 1);
  const Quantity high = scaled - (scaled - x);
  return {high, x - high};
}

}  // namespace

double power_of_two(int exponent) { return std::ldexp(1.0, exponent); }

double smallest_normal(Quantity like) { return power_of_two(1 - like.exponent_bias()); }

Quantity to_bits(Quantity x) { return bit_cast(x, signed_integer(bit_width(x.dtype()))); }

Quantity from_bits(Quantity bits) {
  return bit_cast(bits, bit_width(bits.dtype()) == 32 ? DType::f32 : DType::f64);
}

std::int64_t bits_of(Quantity like, double number) {
  return static_cast<std::int64_t>(encode_float(like.dtype(), number));
}

Quantity has_sign(Quantity x) { return to_bits(x) < 0; }

Quantity flip_sign(Quantity x, Quantity sign) {
  return from_bits(to_bits(x) ^ (sign & bits_of(x, -0.0)));
}

Quantity at_most(Quantity x, double limit) { return select(x > limit, limit, x); }

Quantity at_least(Quantity x, double limit) { return select(x < limit, limit, x); }

double rounding_offset(Quantity like) { return 1.5 * power_of_two(like.fraction_bits()); }

Quantity polynomial(Quantity x, const Table<double>& table) {
  const std::span<const double> coefficients = x.row(table);
  if (coefficients.size() < 8) return horner(x, coefficients, 1);
  // Odd and even terms in two chains halve the latency. The constant term comes last, so that only
  // one rounding happens at its magnitude.
  const Quantity square = x * x;
  const Quantity odd = horner(square, coefficients.subspan(1), 2);
  const Quantity even = horner(square, coefficients.subspan(2), 2);
  return mul_add(mul_add(even, x, odd), x, coefficients.front());
}

Pair exact_sum(Quantity larger, Quantity smaller) {
  const Quantity sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

Pair exact_product(Quantity a, Quantity b) {
  const Quantity product = a * b;
  if (a.fused()) return {product, mul_add(a, b, -product)};
  const Pair first = halves(a);
  const Pair second = halves(b);
  Quantity error = (first.high * second.high) - product;
  error = mul_add(first.high, second.low, error);
  error = mul_add(first.low, second.high, error);
  return {product, mul_add(first.low, second.low, error)};
}

Pair truncate(Quantity x, int bits) {
  const Quantity high =
      from_bits(to_bits(x) & -(std::int64_t{1} << (x.fraction_bits() + 1 - bits)));
  return {high, x - high};
}

}  // namespace taichi_lite::passes::math
