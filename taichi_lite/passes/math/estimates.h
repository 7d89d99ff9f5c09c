// Roots and reciprocals from a GPU's estimates, for f32 and f64. No formula has a branch, so the
// assembler can interleave the trips of a loop. They rely only on what the PTX manual promises:
//
//   Op                    f32                                f64
//   rsqrt_estimate        within 2^-22.9 of the result       the upper 32 bits, taken to be within
//   reciprocal_estimate   within 1 ULP                       2^-19 of the result
//   exp2_estimate         within 2 ULP of the rounded one
#pragma once

#include <optional>

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

// A value under a root, and what is known of it.
struct Bounded {
  Quantity value;
  std::optional<double> least;  // if given, it is NaN or at least this, and never -0.0
};

// a * first * second, in this order, stands for a quotient of `a`. The whole reciprocal may
// overflow or underflow where the quotient does not.
struct Factors {
  Quantity first;
  Quantity second;
};

// 1 / x as a division would round it, unless that is within 2^-20 ULP of a tie. Neither x nor the
// result may be subnormal.
Quantity refined_reciprocal(Quantity x);

// 1 / sqrt(x) as a root and a division would round it, unless either result is within 2^-20 ULP of
// a tie. So it is exact where both are.
Quantity rounded_inverse_root(const Bounded& x);

// component / sqrt(square) in the same way, where the component's square is a term of `square`. A
// component below 2^-102 in f32, or 2^-969 in f64, may be off by 2 ULP.
Quantity normalized(Quantity component, const Bounded& square);

// sqrt(x), from the estimate that `inverse_root_factors` makes.
Quantity estimated_root(const Bounded& x);

// For a division by sqrt(x) ** exponent, which is 1, 3 or 5. If the program computes that power as
// one divisor, the factors follow it where it overflows or rounds to zero.
Factors inverse_root_factors(const Bounded& x, int exponent, bool is_one_divisor);

// For a division by x. An exact reciprocal costs more, which does not matter outside a loop.
Factors reciprocal_factors(Quantity x, bool is_exact);

}  // namespace taichi_lite::passes::math
