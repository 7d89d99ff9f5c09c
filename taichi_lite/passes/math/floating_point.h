// Steps that several math functions share: bit fields, polynomials and error-free arithmetic.
#pragma once

#include <cstdint>
#include <limits>

#include "taichi_lite/passes/math/term.h"

namespace taichi_lite::passes::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

double power_of_two(int exponent);
double smallest_normal(Term like);

// A float's bits as a signed integer, and back.
Term to_bits(Term x);
Term from_bits(Term bits);
// The bits of a number in the type of `like`.
std::int64_t bits_of(Term like, double number);

// Whether the sign bit is set, as it is for -0.0.
Term has_sign(Term x);
// Negates `x` where the top bit of the integer `sign` is set.
Term flip_sign(Term x, Term sign);

// Each is one instruction on x64, and keeps a NaN.
Term at_most(Term x, double limit);
Term at_least(Term x, double limit);

// Adding this rounds a float of magnitude below a third of it to an integer, which the low bits of
// the sum then hold in two's complement.
double rounding_offset(Term like);

// The table's polynomial at `x`.
Term polynomial(Term x, const Table<double>& table);

// A number with twice the precision: the sum of `high` and a much smaller `low`.
struct Pair {
  Term high;
  Term low;
};

// Exact unless `larger` has both a lower exponent and finer digits than `smaller`.
Pair exact_sum(Term larger, Term smaller);
// Exact unless it comes near overflow or underflow.
Pair exact_product(Term a, Term b);
// `high` keeps the first `bits` bits of the significand, and `low` is the rest.
Pair truncate(Term x, int bits);

}  // namespace taichi_lite::passes::math
