// A value and its position as one i64, so that a plain maximum finds the best value and the first
// position that holds it in one pass, with one atomic on a GPU.
//
//   bits 63-32   the value as an i32 in the same order, or in reverse order for a minimum
//   bits 31-1    the position, counted down, so that the first of equal values wins
//   bit 0        a float's sign, since -0.0 and 0.0 are equal
//
// A NaN has the lowest rank of all, which is the identity of the maximum.
#pragma once

#include "taichi_lite/ops/combine.h"

namespace taichi_lite::ops {

// Whether values of this type, at so many positions, have ranks.
bool has_ranks(DType dtype, std::int64_t positions);

// `best` is Combine::min or Combine::max.
Number rank_of(const Number& value, const Number& position, Combine best);

Number is_lowest_rank(const Number& rank);
// These two undo `rank_of`, for any other rank.
Number value_of_rank(const Number& rank, DType dtype, Combine best);
Number position_of_rank(const Number& rank);

}  // namespace taichi_lite::ops
