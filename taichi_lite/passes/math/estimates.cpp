#include "taichi_lite/passes/math/estimates.h"

#include <cmath>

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

// A radicand that is scaled up if it is small, and how to undo that.
struct Scaled {
  Quantity radicand;
  Quantity is_small;
  double factor;  // of its root

  [[nodiscard]] Quantity root_of_original(Quantity root) const {
    return select(is_small, root * (1 / factor), root);
  }
  [[nodiscard]] Quantity inverse_of_original(Quantity inverse) const {
    return select(is_small, inverse * factor, inverse);
  }
};

Scaled scale_below(double limit, const Bounded& x) {
  const double factor = power_of_two(x.value.fraction_bits() + 2);
  const Quantity is_small =
      x.least >= limit ? x.value.with(x.value.builder().boolean(false)) : x.value < limit;
  return {select(is_small, x.value * (factor * factor), x.value), is_small, factor};
}

Quantity any_inverse_root(const Bounded& x) {
  const Scaled scaled = scale_below(smallest_normal(x.value), x);
  return scaled.inverse_of_original(inverse_root(scaled.radicand));
}

struct RoundedRoot {
  Quantity root;
  Quantity inverse;
  Quantity residual;  // of the inverse
};

// One step of Newton's method gives the root, and another its reciprocal.
RoundedRoot rounded_root(const Bounded& x) {
  // Below this, the root's residual would lose digits.
  const Scaled scaled =
      scale_below(smallest_normal(x.value) * power_of_two(x.value.fraction_bits() + 3), x);
  const Quantity y = inverse_root(scaled.radicand);
  const Quantity coarse = scaled.radicand * y;
  const Quantity root = mul_add(mul_add(-coarse, coarse, scaled.radicand), y * 0.5, coarse);
  const Quantity residual = mul_add(-root, y, 1.0);
  const Quantity inverse = unless_exact(residual, mul_add(residual, y, y), y);
  return {scaled.root_of_original(root), scaled.inverse_of_original(inverse), residual};
}

}  // namespace

Quantity refined_reciprocal(Quantity x) {
  const Quantity y = unary(Op::reciprocal_estimate, x);
  const Quantity residual = mul_add(-x, y, 1.0);
  const Quantity series = x.is_f32() ? residual : mul_add(residual, residual, residual);
  return unless_exact(residual, mul_add(series, y, y), y);
}

Quantity rounded_inverse_root(const Bounded& x) { return rounded_root(x).inverse; }

// Subtracting the excess, rather than adding what lacks, keeps the sign of a zero.
Quantity normalized(Quantity component, const Bounded& square) {
  const auto [length, inverse, residual] = rounded_root(square);
  const Quantity coarse = component * inverse;
  const Quantity excess = mul_add(coarse, length, -component);
  return unless_exact(residual, mul_add(-excess, inverse, coarse), coarse);
}

Quantity estimated_root(const Bounded& x) {
  const Quantity is_own_root = equal(x.value, 0.0) | equal(x.value, infinity);
  return select(is_own_root, x.value, x.value * any_inverse_root(x));
}

Factors inverse_root_factors(const Bounded& x, int exponent, bool is_one_divisor) {
  if (exponent == 1) return {any_inverse_root(x), x.value.real(1)};
  // The estimate takes a subnormal for zero, which is also what such a power of its root rounds to.
  Quantity y = unary(Op::rsqrt_estimate, x.value);
  if (is_one_divisor) {
    // That divisor is infinite above the first of these, and zero below the second.
    const int top = x.value.is_f32() ? 128 : 1024;
    const double largest = std::exp2(2.0 * top / exponent);
    const double smallest = std::exp2(2.0 * (1 - top - x.value.fraction_bits()) / exponent);
    y = select(x.value > largest, 0.0, y);
    if (x.least.value_or(0) < smallest)
      y = select((x.value > 0.0) & (x.value < smallest), infinity, y);
  }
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
