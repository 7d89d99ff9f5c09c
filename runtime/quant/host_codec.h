// Converts between numbers and the bits of words, on the host. Kernels get the same bits from
// passes/quant/codec.h. A number is the Bits of its format's compute type.
#pragma once

#include <span>

#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::quant {

// Gives the member's number in each word.
void decode(Member member, std::span<const Bits> words, Bits* numbers);

// Stores numbers at each position of the words whose bit is set in `chosen`. `numbers` has a row
// for every position, as long as `words`, and is overwritten. The members that share an exponent
// with a chosen one are rounded to the new exponent.
void assign(const Word& layout, std::span<Bits> words, Bits chosen, Bits* numbers);

}  // namespace taichi_lite::quant
