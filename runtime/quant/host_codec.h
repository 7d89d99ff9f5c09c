// Converts between numbers and the bits of words, on the host. Kernels get the same bits from
// passes/quant/codec.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::quant {

inline constexpr int most_members = 64;
inline constexpr int batch_size = 64;

// Words of one layout, which are converted together.
struct Batch {
  std::array<Bits, batch_size> words{};
  int count = 1;

  // In memory they have the type `word`, and are `step` bytes apart.
  void load(const std::byte* first, std::int64_t step, DType word);
  void store(std::byte* first, std::int64_t step, DType word) const;
};

// Where an array of compute types has the numbers of a batch, in bytes from its start. The number
// at position `p` of word `k` is at `first[p] + k * step`.
struct NumberOffsets {
  std::array<std::int64_t, most_members> first{};
  std::int64_t step = 0;
};

// Both act on the positions whose bits are set in `chosen`.
void decode(const Word& layout, Bits chosen, const Batch& batch, std::byte* numbers,
            const NumberOffsets& offsets);
// The members that share an exponent with a chosen one are rounded to the new exponent.
void assign(const Word& layout, Bits chosen, Batch& batch, const std::byte* numbers,
            const NumberOffsets& offsets);

}  // namespace taichi_lite::quant
