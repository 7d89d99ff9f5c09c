// Takes contention out of the remaining atomics: those with one address accumulate in registers,
// and the others go to a copy of the target for each thread. Both need the updates to commute and
// to be unobserved until the loop ends.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void privatize_atomics(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
