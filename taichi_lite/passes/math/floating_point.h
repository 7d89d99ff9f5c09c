// Steps that several math functions share: bit fields, polynomials and error-free arithmetic.
#pragma once

#include <cstdint>
#include <limits>

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

double power_of_two(int exponent);
double smallest_normal(Quantity like);

// A float's bits as a signed integer, and back.
Quantity to_bits(Quantity x);
Quantity from_bits(Quantity bits);
// The bits of a number in the type of `like`.
std::int64_t bits_of(Quantity like, double number);

// Whether the sign bit is set, as it is for -0.0.
Quantity has_sign(Quantity x);
// Negates `x` where the top bit of the integer `sign` is set.
Quantity flip_sign(Quantity x, Quantity sign);

// Each is one instruction on x64, and keeps a NaN.
Quantity at_most(Quantity x, double limit);
Quantity at_least(Quantity x, double limit);

// Adding this rounds a float of magnitude below a third of it to an integer, which the low bits of
// the sum then hold in two's complement.
double rounding_offset(Quantity like);

// The table's polynomial at `x`.
Quantity polynomial(Quantity x, const Table<double>& table);

// A number with twice the precision: the sum of `high` and a much smaller `low`.
struct Pair {
  Quantity high;
  Quantity low;
};

// Exact unless `larger` has both a lower exponent and finer digits than `smaller`.
Pair exact_sum(Quantity larger, Quantity smaller);
// Exact unless it comes near overflow or underflow.
Pair exact_product(Quantity a, Quantity b);
// `high` keeps the first `bits` bits of the significand, and `low` is the rest.
Pair truncate(Quantity x, int bits);

}  // namespace taichi_lite::passes::math
