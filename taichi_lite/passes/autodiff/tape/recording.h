// Reverse mode for a tape, which runs the forward launch itself and so can keep what that destroys.
// It logs only those values that the backward pass reads and that are gone by the launch's end:
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:  # forward
//       x[i] = x[i] ** 2                    log[base + i] = x[i]
//                                           x[i] = x[i] ** 2
//
//                                       parallel for i in x:  # backward
//                                           g = x.grad[i]; x.grad[i] = 0
//                                           atomic_add(x.grad[i], 2 * g * log[base + i])
#pragma once

#include <optional>
#include <set>

#include "taichi_lite/passes/autodiff/shadows.h"
#include "taichi_lite/passes/autodiff/tape/access_bounds.h"
#include "taichi_lite/passes/autodiff/tape/value_log.h"

namespace taichi_lite::passes::autodiff {

// With a log, both kernels take that as their last parameter.
struct Recording {
  std::optional<ir::Kernel> forward;  // runs in place of the traced kernel
  std::optional<LogSize> log_size;
  ir::Kernel replay;   // what `backward_kernel` is made from
  AccessBounds needs;  // the backward pass must find these as the launch left them
};

// The backward pass does not read the `unstable` buffers, but takes their values from the log. With
// `logs_activity`, the same goes for what is active in any sparse tree.
// Throws an Error of kind `syntax` for what it cannot differentiate.
Recording record(ir::Kernel traced, const Shadows& gradients, Variant variant,
                 std::set<int> unstable, bool logs_activity);

// `gradients` are those that it was recorded with, or some of them.
ir::Kernel backward_kernel(const Recording& recording, const Shadows& gradients);

}  // namespace taichi_lite::passes::autodiff
