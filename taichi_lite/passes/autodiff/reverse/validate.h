// Makes a traced kernel report writes to elements whose values a backward pass needs. A load of
// such a value marks its element, and every write checks the mark.
//
//   Before                              After
//   t = x[i]                            t = x[i]
//                                       x.marks[i] = needed  # the derivative is cos(x[i])
//                                       check(y.marks[i] != needed or y[i] has the bits of sin(t))
//   y[i] = sin(t)                       y[i] = sin(t)
#pragma once

#include <set>

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Every field and array has a shadow in `marks`, which starts at zero and is shared by all the
// kernels on one tape. `differentiated` are the buffers that have gradients. Where there are none,
// the kernel marks nothing, but still checks its writes.
ir::Kernel validate(ir::Kernel traced, const Shadows& marks, const std::set<int>& differentiated);

}  // namespace taichi_lite::passes::autodiff
