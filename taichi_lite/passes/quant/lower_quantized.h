// Turns the accesses to quantised fields into those of the words that hold them.
//
//   Before               After
//   for i in a:          for i in a:
//       a[i] = p             W[i] = encode(p) | encode(q) << 12
//       b[i] = q
//       c[k[i]] += 1         compare-and-swap on C[k[i]], until no other thread comes between
//
// Stores that follow one another into a word become one, which also chooses a shared exponent once.
// Only a word that other iterations may write takes atomics. So a loop over a quant array first
// becomes one over its words, by `slice_bits` or else by `group_words`.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void lower_quantized(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
