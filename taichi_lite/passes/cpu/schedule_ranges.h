// Replaces each `parallel` node with serial loops over one range of its iterations, a vector of
// lanes at a time, and gives the task the set-up that sizes the whole range.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void schedule_ranges(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
