// The operations whose updates may be applied in any order and grouping.
#pragma once

#include <cstdint>
#include <string_view>

#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite {

// The numeric values are part of the kernel ABI. Subtraction is the addition of a negated value.
// Integers wrap. For floats, min and max prefer a number to a NaN and order -0.0 below +0.0.
enum class Reduction : std::uint8_t { add, mul, min, max, bit_and, bit_or, bit_xor };

std::string_view name(Reduction reduction);

// The value that leaves every other unchanged: -0.0 for a float sum, NaN for float min and max.
Bits identity(Reduction reduction, DType type);

Bits combine(Reduction reduction, DType type, Bits left, Bits right);

// Combines each of `count` elements of `source` into `target`. Where `source` holds the identity,
// `target` keeps its bits, so the range may also span other data unless `dense` is set.
void combine_into(Reduction reduction, DType type, void* target, const void* source,
                  std::int64_t count, bool dense);

}  // namespace taichi_lite
