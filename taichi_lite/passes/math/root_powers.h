// Finds and computes the values that are a power of a square root, as `x * sqrt(x)` is.
#pragma once

#include <optional>

#include "taichi_lite/passes/math/quantity.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes::math {

// Higher powers would round too often, and be normal numbers for too few radicands.
inline constexpr int highest_root_power = 5;

// sqrt(radicand) ** exponent
struct RootPower {
  ir::Value radicand = nullptr;
  int exponent = 0;
  int extreme = 0;  // the largest magnitude of an exponent among the steps that compute it
};

// The radicand of a root among the value's factors, or else its first factor.
struct Radicand {
  ir::Value value = nullptr;
  bool has_root = false;
};
Radicand radicand_of(ir::Value value);

// What the value is, up to rounding, wherever `is_out_of_range` is false.
std::optional<RootPower> as_root_power(ir::Value value, ir::Value radicand);

bool can_estimate_roots(DType type, const Target& target);

// Whether sqrt(x) ** exponent may be anything but a normal number, for an exponent from -extreme to
// extreme. It holds for zero, negative numbers, infinity and NaN.
Quantity is_out_of_range(Quantity x, int extreme);

// What a value that `as_root_power` accepts is, rounded as written, for one radicand.
double evaluate_at(ir::Value power, ir::Value radicand, double number);

// Scales `power` by what y ** exponent lacks of sqrt(x) ** -exponent. The estimate y has at most
// this relative error, and the residual is 1 - x y^2.
Quantity correct_root_power(Quantity power, Quantity residual, int exponent, double error);

// sqrt(x) ** -exponent for an x in range, from the processor's estimate.
Quantity inverse_root_power(Quantity x, int exponent, const Target& target);

}  // namespace taichi_lite::passes::math
