// Makes every serial loop exit between iterations, so that reversing it means reversing whole ones.
// An exit from the middle becomes a branch that skips the rest and sets a flag.
//
//   Before                              After
//   k = 0                               k, done = 0, False
//   while True:                         while not done:
//       if k >= n: break                    if k >= n: done = True
//       if x[k] < 0: break                  elif x[k] < 0: done = True
//       y[i] += x[k]                        else: y[i] += x[k]
//       k += 1                              k += 1
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void complete_iterations(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
