// Builds the code that takes gradients from the outputs of a kernel to its inputs.
//
// Each region is computed again without its effects, and then its nodes are visited in reverse.
// Loads therefore see memory as it is after the forward launch. value_log.h supplies what is gone
// by then.
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:
//       t = exp(x[i])                       t = exp(x[i])  # again, and y is not stored
//       y[i] = sin(t)                       g = y.grad[i]; y.grad[i] = 0  # the store's part
//                                           g = g * cos(t)  # sin's
//                                           g = g * t  # exp's
//                                           atomic_add(x.grad[i], g)  # the load's
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

struct BackwardPass {
  ir::Kernel kernel;
  // These are about the prepared kernel's graph. `needed` marks the loads that are repeated, and
  // the atomic minima and maxima whose outcome is read.
  ir::NodeMap<bool> active;
  ir::NodeMap<bool> needed;
  ir::NodeMap<bool> read;  // those, and what else it takes to tell racing stores apart
};

// A tape logs what the kernel has asked of its sparse trees, and afterwards puts those back as they
// were before the launch.
enum class Runner : bool { user, tape };

BackwardPass build_backward_pass(const ir::Kernel& prepared, Shadows gradients, Runner runner);

}  // namespace taichi_lite::passes::autodiff
