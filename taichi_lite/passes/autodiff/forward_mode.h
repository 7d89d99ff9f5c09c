// Forward-mode differentiation of a traced kernel.
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Gives a kernel that does all that the traced one does, and with each write to a buffer writes its
// derivative to the buffer's dual. Throws an Error of kind `syntax` for what it cannot
// differentiate.
ir::Kernel forward_mode(ir::Kernel traced, Shadows duals);

}  // namespace taichi_lite::passes::autodiff
