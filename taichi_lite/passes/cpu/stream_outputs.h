#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Marks the writes that fill more memory than a cache holds, in order and without reading it. They
// go past the cache, which spares fetching each line only to overwrite it.
void stream_outputs(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
