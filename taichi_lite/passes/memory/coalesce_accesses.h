// Joins reads or writes of neighbouring scalars into runs, so that the components of a vector move
// with one address and a few shuffles instead of a gather each.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void coalesce_accesses(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
