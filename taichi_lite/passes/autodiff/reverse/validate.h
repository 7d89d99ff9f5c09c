// Makes a traced kernel report writes to elements whose values a backward pass needs.
#pragma once

#include <set>

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Every field and array has a shadow in `marks`, which starts at zero and is shared by all the
// kernels on one tape. `differentiated` are the buffers that have gradients. Where there are none,
// the kernel marks nothing, but still checks its writes.
ir::Kernel validate(ir::Kernel traced, const Shadows& marks, const std::set<int>& differentiated);

}  // namespace taichi_lite::passes::autodiff
