// Makes every serial loop exit between iterations, so that reversing it means reversing whole ones.
// An exit from the middle becomes a branch that skips the rest and sets a flag.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void complete_iterations(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
