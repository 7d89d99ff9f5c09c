// Replaces `scope` and `leave` with flags, so that control leaves a region only at its end or
// through an `exit_if`. In vector code those flags are exactly the lane masks.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void structure_exits(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
