// Carries out `stop_gradient`: the loads that it covers get the derivative of a constant.
//
//   Before                              After
//   ti.stop_grad(x)
//   y[i] = x[i] * z[i]                  y[i] = with_derivative(x[i], 0) * z[i]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void stop_gradients(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
