// Carries out `stop_gradient`: the loads that it covers get the derivative of a constant.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void stop_gradients(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
