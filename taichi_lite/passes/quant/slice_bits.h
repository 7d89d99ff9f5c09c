// Runs a loop over quant arrays of one-bit integers a word at a time, which Taichi calls bit
// vectorisation. Each integer that differs within a word becomes its bit planes.
//
//   Before                           After
//   for i in x:                      for w in range(n // 32):
//       y[i] = x[i] + x[i + 1] == 1      next = X[w] >> 1 | X[w + 1] << 31
//                                        low, high = X[w] ^ next, X[w] & next
//                                        Y[w] = low & ~high
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Gives false and leaves the loop as it is if its body has no such form, or would be no shorter.
bool slice_bits(ir::Kernel& kernel, ir::Task& task);

}  // namespace taichi_lite::passes
