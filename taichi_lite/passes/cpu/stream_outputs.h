// Marks the writes that fill more memory than a cache holds, in order and without reading it. They
// go past the cache, which spares fetching each line only to overwrite it.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//       y[i] = 2 * x[i]                     if n >= 2**23:  # 32 MiB of f32
//                                               y[i] = 2 * x[i]  # streaming
//                                           else:
//                                               y[i] = 2 * x[i]
//
// Where `n` is a constant, only one side remains.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Marks the writes that fill more memory than a cache holds, in order and without reading it. They
// go past the cache, which spares fetching each line only to overwrite it.
void stream_outputs(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
