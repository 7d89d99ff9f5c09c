#include "taichi_lite/passes/math/logarithm.h"

#include <numbers>

#include "taichi_lite/passes/math/coefficients.h"
#include "taichi_lite/passes/math/estimates.h"

namespace taichi_lite::passes::math {
namespace {

// x = 2^exponent * (1 + excess), with 1 + excess between sqrt(1/2) and sqrt(2). The excess is
// exact, and finite whatever bits x has.
struct Decomposed {
  Quantity exponent;
  Quantity excess;
};

// For a normal number.
Decomposed decompose(Quantity x) {
  const int width = x.fraction_bits();
  const std::int64_t lowest = bits_of(x, std::numbers::sqrt2 / 2);
  const Quantity relative = to_bits(x) - lowest;
  const Quantity excess = from_bits((relative & ((std::int64_t{1} << width) - 1)) + lowest) - 1.0;
  if (x.is_f32()) return {cast(relative >> width, DType::f32), excess};
  // AVX2 has no signed shift or conversion for 64-bit integers, so the exponent is placed in the
  // low bits of a float instead.
  const Quantity biased = bit_cast(relative + bits_of(x, 1.0), DType::u64) >> width;
  const double offset = power_of_two(width);
  return {from_bits(biased | bits_of(x, offset)) - (offset + x.exponent_bias()), excess};
}

Decomposed decompose_any(Quantity x) {
  const Quantity tiny = x < smallest_normal(x);
  const int shift = x.fraction_bits();
  const auto [exponent, excess] = decompose(select(tiny, x * power_of_two(shift), x));
  return {exponent - select(tiny, x.real(shift), 0.0), excess};
}

Quantity log1p(Quantity f) {
  if (f.is_f32()) return mul_add(f * f, polynomial(f, coefficients::log1p), f);
  // A polynomial in f would need over 20 terms. With s = f / (2 + f), the series in u = 2 s is
  // short, and writing its first term as f - s f keeps the division's error out of it.
  const Quantity s = f / (f + 2.0);
  const Quantity u = s + s;
  const Quantity square = u * u;
  return mul_add(s, mul_add(square + square, polynomial(square, coefficients::log_ratio), -f), f);
}

Quantity log_of(const Decomposed& x) {
  return mul_add(x.exponent, std::numbers::ln2, log1p(x.excess));
}

Quantity log2_of(const Decomposed& x) {
  return mul_add(log1p(x.excess), std::numbers::log2e, x.exponent);
}

Quantity logarithm(Quantity x, RareCases rare, Quantity (*formula)(const Decomposed&)) {
  const auto of_any = [&] {
    const Quantity positive = select(x < infinity, formula(decompose_any(x)), x);
    return select(x > 0.0, positive, select(equal(x, 0.0), x.real(-infinity), not_a_number));
  };
  if (rare == RareCases::select) return of_any();
  // The rare side repeats the polynomial, which keeps every special case off the usual path.
  const Quantity usual = formula(decompose(x));
  const Quantity unusual = !((x >= smallest_normal(x)) & (x < infinity));
  return unless(unusual, {usual}, [&]() -> Quantities { return {of_any()}; })[0];
}

}  // namespace

Quantity log(Quantity x, RareCases rare) { return logarithm(x, rare, log_of); }

Quantity log2(Quantity x, RareCases rare) { return logarithm(x, rare, log2_of); }

// log(1 + f) = u + u^3 / 12 + u^5 P(u^2) with u = 2 f / (2 + f). The first two terms are pairs.
Pair precise_log(Quantity x, bool estimates) {
  const auto [octaves, f] = decompose_any(x);
  const Quantity divisor = mul_add(f, 0.5, 1.0);
  const Quantity reciprocal = estimates ? refined_reciprocal(divisor) : 1.0 / divisor;
  const Quantity u = f * reciprocal;
  const Pair product = exact_product(u, f * 0.5);
  const Quantity u_low = (((f - u) - product.high) - product.low) * reciprocal;

  const auto twelfth = x.row(coefficients::twelfth);
  const Pair square = exact_product(u, u);
  const Pair cube = exact_product(square.high, u);
  const Pair cubic = exact_product(cube.high, x.real(twelfth[0]));
  const Quantity slope = mul_add(mul_add(square.high, 1.0 / 16, 0.25), square.high, 1.0);
  const Quantity beyond_twelfth =
      mul_add(square.high, polynomial(square.high, coefficients::log_ratio_tail), twelfth[1]);

  const auto ln2 = x.row(coefficients::ln2);
  const Pair series = exact_sum(u, cubic.high);
  const Pair total = exact_sum(octaves * ln2[0], series.high);
  Quantity low = mul_add(mul_add(square.low, u, cube.low), twelfth[0], cubic.low);
  low = mul_add(u_low, slope, low) + (series.low + total.low);
  low = mul_add(cube.high, beyond_twelfth, mul_add(octaves, ln2[1], low));
  return exact_sum(total.high, low);
}

}  // namespace taichi_lite::passes::math
