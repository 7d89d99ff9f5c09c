// What a reduction takes from each element, and how it puts two values together.
#pragma once

#include <cstdint>

#include "taichi_lite/ops/line.h"
#include "taichi_lite/ops/ops.h"

namespace taichi_lite::ops {

enum class Combine : std::uint8_t { assign, add, mul, min, max };

enum class Part : std::uint8_t {
  value,
  high_half,  // the two halves of a 64-bit integer, whose sums make one of 96 bits
  low_half,
  ordinal,          // the element's position, from 1
  winner_position,  // its position if it equals the best value, and otherwise the largest u64
};

// One pass over the source.
struct Fold {
  Combine combine = Combine::add;
  Part part = Part::value;
};

// How a reduction of one dtype is carried out.
struct Plan {
  // Throws for a reduction that has no meaning, or cannot be exact over `longest` elements.
  Plan(Reduce reduce, DType dtype, bool return_arg, std::int64_t longest);

  DType stored;  // the dtype, with bytes in place of booleans
  DType total;   // of the running result
  Combine combine = Combine::assign;
  bool in_halves = false;

  [[nodiscard]] Fold fold() const { return {combine, in_halves ? Part::low_half : Part::value}; }
};

inline constexpr Fold high_sum{Combine::add, Part::high_half};
inline constexpr Fold first_winner{Combine::min, Part::winner_position};

// Unlike a kernel's atomics, min and max propagate NaN, so their identities are infinite.
Bits identity(Combine combine, DType dtype);
Number combined(Combine combine, const Number& total, const Number& next);
// Only `winner_position` reads `best`.
Number part_of(Part part, DType total, const Number& value, const Number& position,
               const Number& best);
// Equal, or both NaN.
Number is_tie(const Number& left, const Number& right);
// Converts a result, and gives every NaN one bit pattern, on which backends otherwise differ.
Number narrowed(dsl::Builder& builder, const Number& total, DType dtype);

}  // namespace taichi_lite::ops
