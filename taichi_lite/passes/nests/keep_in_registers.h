// Loads an element once where the program loads it again, or in every trip of an inner loop. An
// element of the iteration's own that such a loop changes is stored once, after the loop.
//
//   Before                                   After
//   parallel for i in x:                     parallel for i in x:
//       for j in range(n):                       here = x[i] if i is in range else 0
//           if i != j:                           total = f[i] if i is in range else 0
//               f[i] += pull(x[i], x[j])         for j in range(n):
//                                                    if i != j:
//                                                        total += pull(here, x[j])
//                                                if i is in range: f[i] = total
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void keep_in_registers(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
