#include "taichi_lite/passes/math/estimates.h"

#include "taichi_lite/passes/math/floating_point.h"
#include "taichi_lite/passes/math/root_powers.h"

namespace taichi_lite::passes::math {
namespace {

using ir::Op;

// A residual is not finite where the estimate is zero, infinite or NaN, and so is exact already.
Quantity unless_exact(Quantity residual, Quantity corrected, Quantity estimate) {
  return select(abs(residual) < 1.0, corrected, estimate);
}

// `power` is the estimate y of 1 / sqrt(x), raised to the exponent or to one less. The result makes
// up for the error of y ** exponent.
Quantity correct(Quantity power, Quantity x, Quantity y, int exponent) {
  const Quantity residual = mul_add(-x, y * y, 1.0);
  const double error = power_of_two(x.is_f32() ? -22 : -19);
  return unless_exact(residual, correct_root_power(power, residual, exponent, error), power);
}

// For an x that is not subnormal.
Quantity inverse_root(Quantity x) {
  const Quantity y = unary(Op::rsqrt_estimate, x);
  return x.is_f32() ? y : correct(y, x, y, 1);
}

// Applies a formula for 1 / sqrt(x), with an x below `limit` scaled up.
Quantity with_scaling(const Bounded& x, double limit, Quantity (*formula)(Quantity)) {
  if (x.least >= limit) return formula(x.value);
  const double scale = power_of_two(x.value.fraction_bits() + 2);
  const Quantity is_small = x.value < limit;
  const Quantity y = formula(select(is_small, x.value * (scale * scale), x.value));
  return select(is_small, y * scale, y);
}

Quantity any_inverse_root(const Bounded& x) {
  return with_scaling(x, smallest_normal(x.value), inverse_root);
}

// One step of Newton's method gives the root, and another its reciprocal.
Quantity invert_rounded_root(Quantity x) {
  const Quantity y = inverse_root(x);
  const Quantity coarse = x * y;
  const Quantity root = mul_add(mul_add(-coarse, coarse, x), y * 0.5, coarse);
  const Quantity residual = mul_add(-root, y, 1.0);
  return unless_exact(residual, mul_add(residual, y, y), y);
}

}  // namespace

Quantity refined_reciprocal(Quantity x) {
  const Quantity y = unary(Op::reciprocal_estimate, x);
  const Quantity residual = mul_add(-x, y, 1.0);
  const Quantity series = x.is_f32() ? residual : mul_add(residual, residual, residual);
  return unless_exact(residual, mul_add(series, y, y), y);
}

Quantity rounded_inverse_root(const Bounded& x) {
  // Below this, the root's residual would lose digits.
  const double limit = smallest_normal(x.value) * power_of_two(x.value.fraction_bits() + 3);
  return with_scaling(x, limit, invert_rounded_root);
}

Quantity estimated_root(const Bounded& x) {
  const Quantity is_own_root = equal(x.value, 0.0) | equal(x.value, infinity);
  return select(is_own_root, x.value, x.value * any_inverse_root(x));
}

Factors inverse_root_factors(const Bounded& x, int exponent) {
  if (exponent == 1) return {any_inverse_root(x), x.value.real(1)};
  // The estimate takes a subnormal for zero, which is also what such a power of its root rounds to.
  Quantity y = unary(Op::rsqrt_estimate, x.value);
  if (!x.least) y = select(x.value < 0.0, not_a_number, y);
  const Quantity square = y * y;
  return {y, correct(exponent == 3 ? square : square * square, x.value, y, exponent)};
}

// Scaling keeps both the divisor and its reciprocal normal.
Factors reciprocal_factors(Quantity x, bool is_exact) {
  const Quantity down =
      select(abs(x) > power_of_two(x.exponent_bias() - 3), x.real(power_of_two(-4)), 1.0);
  const Quantity scale =
      select(abs(x) < smallest_normal(x), power_of_two(x.fraction_bits() + 1), down);
  return {scale, is_exact ? 1.0 / (x * scale) : refined_reciprocal(x * scale)};
}

}  // namespace taichi_lite::passes::math
