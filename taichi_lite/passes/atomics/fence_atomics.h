// Where a loop uses the result of an atomic, that buffer may be a lock or a flag. Fences keep the
// iteration's other accesses from moving across those to it.
//
//   Before                              After
//   while atomic_or(lock, 1): pass      while (fence; atomic_or(lock, 1); fence): pass
//   y[b[i]] = 2 * y[b[i]] + 1           y[b[i]] = 2 * y[b[i]] + 1
//   lock = 0                            fence; lock = 0
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void fence_atomics(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
