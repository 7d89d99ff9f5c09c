#include "taichi_lite/passes/math/power.h"

#include <cmath>

#include "taichi_lite/passes/math/exponential.h"
#include "taichi_lite/passes/math/logarithm.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes::math {
namespace {

// Each formula has pow's special values, and no step overflows unless the result does.
Quantity shortcut(Quantity x, double y) {
  const auto root = [&] { return abs(select(equal(x, -infinity), x, sqrt(x))); };
  if (y == 0) return x.real(1);
  if (y == 1) return x;
  if (y == 2) return x * x;
  if (y == 3) return (x * x) * x;
  if (y == 4) return (x * x) * (x * x);
  if (y == -1) return 1.0 / x;
  if (y == -2) return (1.0 / x) / x;
  if (y == 0.5) return root();
  if (y == 1.5) return abs(x) * root();
  if (y == -0.5) return 1.0 / root();
  expect(y == -1.5, "the exponent has a shortcut");
  return (1.0 / root()) / abs(x);
}

// On a GPU, LLVM makes ten instructions of the two comparisons of floats that say the same.
Quantity has_positive_finite_bits(Quantity x) {
  return bit_cast(x, DType::u32) - 1 < bits_of(x, infinity) - 1;
}

// pow(x, y) from `magnitude`, which is pow(|x|, y) wherever x is finite and not zero.
Quantity apply_special_cases(Quantity x, Quantity y, Quantity magnitude) {
  const Quantity size = abs(x);
  const Quantity finite = (size > 0.0) & (size < infinity);
  const Quantity limit = select(equal(size, 0.0) ^ (y < 0.0), x.real(0), infinity);
  const Quantity whole = equal(trunc(y), y);
  const Quantity odd = whole & differs(trunc(y * 0.5), y * 0.5);
  Quantity result = select(finite, magnitude, limit);
  result = select(odd & has_sign(x), -result, result);
  result = select(is_nan(x) | is_nan(y) | (finite & (x < 0.0) & !whole), not_a_number, result);
  return select(equal(x, 1.0) | equal(y, 0.0), 1.0, result);
}

}  // namespace

bool has_shortcut(ir::Value exponent) {
  if (!exponent->is_constant()) return false;
  const double y = decode_float(exponent->dtype(), exponent->bits());
  return y == 3 || y == 4 || (std::abs(y) <= 2 && 2 * y == std::floor(2 * y));
}

Quantity short_power(Quantity x, ir::Value exponent) {
  return shortcut(x, decode_float(exponent->dtype(), exponent->bits()));
}

Quantity pow(Quantity x, Quantity y, bool estimates) {
  if (has_shortcut(y.value())) return short_power(x, y.value());
  // The logarithm of a constant folds away, unless it has an estimate.
  const Pair logarithm = precise_log(abs(x), estimates && !x.value()->is_constant());
  // Any larger exponent gives the same result, and this one keeps the product finite.
  const double saturating = power_of_two(x.fraction_bits() + 12);
  const Quantity exponent = at_most(at_least(y, -saturating), saturating);
  const Pair product = exact_product(logarithm.high, exponent);
  const Quantity magnitude = exp(Pair{product.high, mul_add(logarithm.low, exponent, product.low)});
  const Quantity usual =
      (estimates ? has_positive_finite_bits(x) : (x > 0.0) & (x < infinity)) & !is_nan(y);
  return unless(!usual, {magnitude},
                [&]() -> Quantities { return {apply_special_cases(x, y, magnitude)}; })[0];
}

}  // namespace taichi_lite::passes::math
