// What a reduction takes from each element, and how it puts two values together.
#pragma once

#include <cstdint>

#include "taichi_lite/ops/line.h"
#include "taichi_lite/ops/ops.h"

namespace taichi_lite::ops {

enum class Combine : std::uint8_t { assign, add, mul, min, max };

// What an element brings to its total. Some parts read a second number, `other`, which belongs to
// the element's slot or segment.
enum class Part : std::uint8_t {
  value,
  high_half,  // the two halves of a 64-bit integer, whose sums make one of 96 bits
  low_half,
  ordinal,          // the element's position, from 1
  winner_position,  // its position if it ties with `other`, and otherwise the largest u64
  winner_and_sign,  // the same with twice the position, plus 1 if a float has its sign bit
  tie,              // 1 if it ties with `other`
  high_rank,        // see `rank_of`
  low_rank,
  number_or_lowest,  // a NaN gives way to any number
  number_or_highest,
  nonzero_or_one,
  is_zero,
  exponential,        // exp(value - other)
  squared_deviation,  // (value - other)^2
  product,            // value * other. Here alone, `other` belongs to the element's position
};

// One pass over the source.
struct Fold {
  Combine combine = Combine::add;
  Part part = Part::value;

  // Such totals are large, and no op returns them.
  [[nodiscard]] bool gives_ranks() const {
    return part == Part::high_rank || part == Part::low_rank;
  }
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
Number part_of(Part part, DType total, const Number& value, const Number& position,
               const Number& other);
// The type in which floats of this type are computed.
inline DType wide(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }
// Always false for an integer.
Number is_nan(const Number& value);
Number is_minus_infinity(const Number& value);
// exp(value - shift), and 0 for a value of -inf, whatever the shift.
Number shifted_exponential(const Number& value, const Number& shift);
// Equal, or both NaN.
Number is_tie(const Number& left, const Number& right);
// Converts a result, and gives every NaN one bit pattern, on which backends otherwise differ.
Number narrowed(dsl::Builder& builder, const Number& total, DType dtype);

}  // namespace taichi_lite::ops
