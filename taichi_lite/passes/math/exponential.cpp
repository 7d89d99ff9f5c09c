#include "taichi_lite/passes/math/exponential.h"

#include <numbers>

#include "taichi_lite/passes/math/coefficients.h"

namespace taichi_lite::passes::math {
namespace {

// x = count * ln 2 + rest, with |rest| <= ln 2 / 2.
struct Octaves {
  Quantity biased_count;  // an integer whose low bits hold count + the bias that was asked for
  Quantity count;
  Quantity coarse_rest;  // exact, but lacks the low piece of ln 2
  double minus_ln2_low;

  [[nodiscard]] Quantity rest() const { return mul_add(count, minus_ln2_low, coarse_rest); }
};

Octaves split_octaves(Quantity x, int bias) {
  const auto ln2 = x.row(coefficients::ln2);
  const double offset = rounding_offset(x) + bias;
  const Quantity shifted = mul_add(x, std::numbers::log2e, offset);
  const Quantity count = shifted - offset;
  return {to_bits(shifted), count, mul_add(count, -ln2[0], x), -ln2[1]};
}

// Beyond this, exp is zero or infinite.
double saturation(Quantity x) { return x.is_f32() ? 105 : 746; }

Octaves split_saturated(Quantity x) {
  const double limit = saturation(x);
  return split_octaves(at_most(at_least(x, -limit), limit), 2 * x.exponent_bias());
}

// Multiplies by 2^count in two halves. Each is a normal number, so only the second product rounds,
// overflows or underflows.
Quantity scale(Quantity x, const Octaves& octaves) {
  const Quantity half = (octaves.biased_count << (x.fraction_bits() - 1)) & bits_of(x, infinity);
  const Quantity other_half = (octaves.biased_count << x.fraction_bits()) - half;
  return (x * from_bits(half)) * from_bits(other_half);
}

}  // namespace

Quantity exp(Quantity x) {
  const Octaves octaves = split_saturated(x);
  const Quantity rest = octaves.rest();
  return scale(mul_add(rest, polynomial(rest, coefficients::exp), 1.0), octaves);
}

Quantity exp(Pair x) {
  const Octaves octaves = split_saturated(x.high);
  const Quantity low = select(abs(x.high) < saturation(x.high), x.low, 0.0);
  const Quantity fine_rest = mul_add(octaves.count, octaves.minus_ln2_low, low);
  const Quantity rest = octaves.coarse_rest + fine_rest;
  const Pair linear = exact_sum(rest.real(1), octaves.coarse_rest);
  const Quantity tail =
      mul_add(rest * rest, polynomial(rest, coefficients::expm1), linear.low + fine_rest);
  return scale(linear.high + tail, octaves);
}

// tanh |x| = t / (t + 2), where t = exp(2 |x|) - 1 is formed without cancellation.
Quantity tanh(Quantity x) {
  const Quantity magnitude = at_most(abs(x), x.is_f32() ? 10 : 20);
  const Octaves octaves = split_octaves(magnitude + magnitude, x.exponent_bias());
  const Quantity rest = octaves.rest();
  const Quantity growth = mul_add(rest * rest, polynomial(rest, coefficients::expm1), rest);
  const Quantity power = from_bits(octaves.biased_count << x.fraction_bits());
  const Quantity t = mul_add(power, growth, power - 1.0);
  return flip_sign(t / (t + 2.0), to_bits(x));
}

// exp(x) = 2^rest * 2^count. The count stays that of a normal number, and the rest takes up what
// lies beyond, so the product overflows, underflows and passes a NaN on by itself.
Quantity estimated_exp(Quantity x) {
  constexpr double log2e_high = std::numbers::log2e_v<float>;
  const double offset = rounding_offset(x) + x.exponent_bias();
  const Quantity moderate = binary(ir::Op::min, binary(ir::Op::max, x, -87.0), 88.0);
  const Quantity shifted = mul_add(moderate, log2e_high, offset);
  const Quantity coarse_rest = mul_add(x, log2e_high, offset - shifted);
  const Quantity rest = mul_add(x, std::numbers::log2e - log2e_high, coarse_rest);
  const Quantity scale = from_bits(to_bits(shifted) << x.fraction_bits());
  // Near zero the estimate might fall on the wrong side of 1, and make sqrt(1 - exp(-t)) a NaN.
  return select(abs(x) < power_of_two(-13), x + 1.0, unary(ir::Op::exp2_estimate, rest) * scale);
}

// tanh |x| = 1 - 2 / (exp(2 |x|) + 1). For a small x that would cancel, and a series takes over.
Quantity estimated_tanh(Quantity x) {
  const Quantity size = abs(x);
  const Quantity growth = unary(ir::Op::exp2_estimate, size * (2 * std::numbers::log2e));
  const Quantity large = mul_add(unary(ir::Op::reciprocal_estimate, growth + 1.0), -2.0, 1.0);
  const Quantity small = mul_add(size * (x * x), polynomial(x * x, coefficients::tanh), size);
  return flip_sign(select(size < coefficients::tanh_limit, small, large), to_bits(x));
}

}  // namespace taichi_lite::passes::math
