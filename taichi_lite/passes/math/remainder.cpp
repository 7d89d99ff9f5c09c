#include "taichi_lite/passes/math/remainder.h"

#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {
namespace {

// Without a fused multiply-add, a quotient must multiply exactly by half of the divisor's bits.
int quotient_bits(Quantity x) { return x.fused() ? x.fraction_bits() : x.fraction_bits() / 2; }

// a mod b for a, b >= 0 whose quotient is below 2^quotient_bits.
Quantity short_remainder(Quantity a, Quantity b) {
  // The division may round up to the next integer, which leaves a negative rest.
  const Quantity quotient = -trunc(a / b);
  Quantity rest = a;
  if (a.fused()) {
    rest = mul_add(quotient, b, a);
  } else {
    const Pair halves = truncate(b, a.fraction_bits() + 1 - quotient_bits(a));
    rest = mul_add(quotient, halves.low, mul_add(quotient, halves.high, a));
  }
  return select(a < b, a, select(rest < 0.0, rest + b, rest));
}

// Long division, down to a rest that `short_remainder` can finish. The divisor first grows until
// one digit covers the quotient, then shrinks back a digit at a time.
Quantity long_division(Quantity a, Quantity b, double base) {
  return loop({a, b * base}, [&](const Quantities& state) -> Quantities {
    const Quantity rest = state[0];
    const Quantity divisor = state[1];
    exit_if(equal(divisor, b) | equal(rest, infinity), {rest});
    const Quantity grow = rest >= divisor * base;
    return {select(grow, rest, short_remainder(rest, divisor)),
            divisor * select(grow, a.real(base), 1 / base)};
  })[0];
}

Quantity signs_differ(Quantity rest, Quantity y) {
  return differs(rest, 0.0) & ((rest < 0.0) ^ (y < 0.0));
}

}  // namespace

Quantity fmod(Quantity x, Quantity y) {
  const Quantity a = abs(x);
  const Quantity b = abs(y);
  const double base = power_of_two(quotient_bits(x));
  const Quantities reduced =
      unless(a >= b * base, {a}, [&]() -> Quantities { return {long_division(a, b, base)}; });
  return flip_sign(short_remainder(reduced[0], b), to_bits(x));
}

Quantity floor_mod(Quantity x, Quantity y) {
  const Quantity rest = fmod(x, y);
  return flip_sign(abs(select(signs_differ(rest, y), rest + y, rest)), to_bits(y));
}

// floor(x / y) would be one too large where the division rounds up to an integer. Taking the
// remainder off first leaves a quotient within rounding error of the right one.
Quantity floor_div(Quantity x, Quantity y) {
  const Quantity rest = select(equal(y, 0.0), 0.0, fmod(x, y));
  const Quantity truncated = (x - rest) / y;
  const Quantity quotient = select(signs_differ(rest, y), truncated - 1.0, truncated);
  const Quantity below = floor(quotient);
  const Quantity nearest = select(quotient - below > 0.5, below + 1.0, below);
  return flip_sign(abs(nearest), to_bits(x) ^ to_bits(y));
}

}  // namespace taichi_lite::passes::math
