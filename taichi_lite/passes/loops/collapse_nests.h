#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Makes a serial loop one more axis of the parallel loop around it, where it is all of that loop's
// work and its iterations are independent. A program that walks along rows by itself then has
// neighbouring columns in its lanes, and no gathers.
void collapse_nests(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
