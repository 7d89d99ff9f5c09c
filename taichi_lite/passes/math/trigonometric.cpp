#include "taichi_lite/passes/math/trigonometric.h"

#include <numbers>

#include "taichi_lite/passes/math/coefficients.h"
#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {
namespace {

// Moves one of an integer's low bits to the top.
Quantity bit_as_sign(Quantity integer, int bit) {
  return integer << (bit_width(integer.dtype()) - 1 - bit);
}

Quantity is_odd(Quantity integer) { return bit_as_sign(integer, 0) < 0; }

// x + x^3 P(x^2)
Quantity odd_series(Quantity x, Quantity square, const Table<double>& table) {
  return mul_add(x * square, polynomial(square, table), x);
}

// The factored form keeps -0.0, which the sum with a negative cubic term would lose.
Quantity small_sin(Quantity x) {
  return x * mul_add(x * x, polynomial(x * x, coefficients::sin), 1.0);
}

Quantity small_cos(Quantity x) { return mul_add(x * x, polynomial(x * x, coefficients::cos), 1.0); }

// For |x| <= 1/2, `angle` is asin |x|. Above that it is half of acos |x|, where the series in x
// would converge slowly.
struct ArcSine {
  Quantity folded;
  Quantity angle;
};

ArcSine arc_sine(Quantity x) {
  const Quantity size = abs(x);
  const Quantity folded = size > 0.5;
  const Quantity square = select(folded, mul_add(size, -0.5, 0.5), x * x);
  return {folded, odd_series(select(folded, sqrt(square), size), square, coefficients::asin)};
}

}  // namespace

Quantity sin(const ReducedAngle& angle) {
  const Quantity value =
      select(is_odd(angle.quadrant), small_cos(angle.rest), small_sin(angle.rest));
  return flip_sign(value, bit_as_sign(angle.quadrant, 1));
}

Quantity cos(const ReducedAngle& angle) {
  const Quantity value =
      select(is_odd(angle.quadrant), small_sin(angle.rest), small_cos(angle.rest));
  return flip_sign(value, bit_as_sign(angle.quadrant + 1, 1));
}

Quantity tan(const ReducedAngle& angle) {
  const Quantity value = odd_series(angle.rest, angle.rest * angle.rest, coefficients::tan);
  return select(is_odd(angle.quadrant), -1.0 / value, value);
}

Quantity asin(Quantity x) {
  const auto [folded, angle] = arc_sine(x);
  const auto half_pi = x.row(coefficients::half_pi);
  return flip_sign(select(folded, mul_add(angle, -2.0, half_pi[0]) + half_pi[1], angle),
                   to_bits(x));
}

Quantity acos(Quantity x) {
  const auto [folded, angle] = arc_sine(x);
  const Quantity signed_angle = flip_sign(angle, to_bits(x));
  const Quantity start = select(has_sign(x), x.real(std::numbers::pi), 0.0);
  return select(folded, mul_add(signed_angle, 2.0, start), (std::numbers::pi / 2) - signed_angle);
}

Quantity atan2(Quantity y, Quantity x) {
  constexpr double pi = std::numbers::pi;
  const Quantity rise = abs(y);
  const Quantity run = abs(x);
  const Quantity steep = rise > run;
  const Quantity ratio = select(steep, run, rise) / select(steep, rise, run);
  Quantity angle = odd_series(ratio, ratio * ratio, coefficients::atan);
  // The ratio is NaN for two zeros or two infinities.
  angle = select(equal(rise, run), select(equal(run, 0.0), run, pi / 4), angle);
  angle = select(steep, (pi / 2) - angle, angle);
  return flip_sign(select(has_sign(x), pi - angle, angle), to_bits(y));
}

}  // namespace taichi_lite::passes::math
