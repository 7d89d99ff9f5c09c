// Reverse-mode differentiation of a traced kernel.
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Gives a kernel with the same parameters, to run after the traced one. It adds to the gradients of
// what that read, and clears those of what it assigned. It changes nothing else.
// Throws an Error of kind `syntax` for what it cannot differentiate.
ir::Kernel reverse_mode(ir::Kernel traced, const Shadows& gradients);

}  // namespace taichi_lite::passes::autodiff
