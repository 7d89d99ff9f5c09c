#include "taichi_lite/passes/math/exponential.h"

#include <numbers>

#include "taichi_lite/passes/math/coefficients.h"

namespace taichi_lite::passes::math {
namespace {

// x = count * ln 2 + rest, with |rest| <= ln 2 / 2.
struct Octaves {
  Term biased_count;  // an integer whose low bits hold count + the bias that was asked for
  Term count;
  Term coarse_rest;  // exact, but lacks the low piece of ln 2
  double minus_ln2_low;

  [[nodiscard]] Term rest() const { return mul_add(count, minus_ln2_low, coarse_rest); }
};

Octaves split_octaves(Term x, int bias) {
  const auto ln2 = x.row(coefficients::ln2);
  const double offset = rounding_offset(x) + bias;
  const Term shifted = mul_add(x, std::numbers::log2e, offset);
  const Term count = shifted - offset;
  return {to_bits(shifted), count, mul_add(count, -ln2[0], x), -ln2[1]};
}

// Beyond this, exp is zero or infinite.
double saturation(Term x) { return x.is_f32() ? 105 : 746; }

Octaves split_saturated(Term x) {
  const double limit = saturation(x);
  return split_octaves(at_most(at_least(x, -limit), limit), 2 * x.exponent_bias());
}

// Multiplies by 2^count in two halves. Each is a normal number, so only the second product rounds,
// overflows or underflows.
Term scale(Term x, const Octaves& octaves) {
  const Term half = (octaves.biased_count << (x.fraction_bits() - 1)) & bits_of(x, infinity);
  const Term other_half = (octaves.biased_count << x.fraction_bits()) - half;
  return (x * from_bits(half)) * from_bits(other_half);
}

}  // namespace

Term exp(Term x) {
  const Octaves octaves = split_saturated(x);
  const Term rest = octaves.rest();
  return scale(mul_add(rest, polynomial(rest, coefficients::exp), 1.0), octaves);
}

Term exp(Pair x) {
  const Octaves octaves = split_saturated(x.high);
  const Term low = select(abs(x.high) < saturation(x.high), x.low, 0.0);
  const Term fine_rest = mul_add(octaves.count, octaves.minus_ln2_low, low);
  const Term rest = octaves.coarse_rest + fine_rest;
  const Pair linear = exact_sum(rest.real(1), octaves.coarse_rest);
  const Term tail =
      mul_add(rest * rest, polynomial(rest, coefficients::expm1), linear.low + fine_rest);
  return scale(linear.high + tail, octaves);
}

// tanh |x| = t / (t + 2), where t = exp(2 |x|) - 1 is formed without cancellation.
Term tanh(Term x) {
  const Term magnitude = at_most(abs(x), x.is_f32() ? 10 : 20);
  const Octaves octaves = split_octaves(magnitude + magnitude, x.exponent_bias());
  const Term rest = octaves.rest();
  const Term growth = mul_add(rest * rest, polynomial(rest, coefficients::expm1), rest);
  const Term power = from_bits(octaves.biased_count << x.fraction_bits());
  const Term t = mul_add(power, growth, power - 1.0);
  return flip_sign(t / (t + 2.0), to_bits(x));
}

}  // namespace taichi_lite::passes::math
