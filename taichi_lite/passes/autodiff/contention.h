// Finds where the iterations of a parallel loop may get in one another's way.
#pragma once

#include <set>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// The buffers of which two iterations of this parallel loop may change the same element.
std::set<int> contended_buffers(const ir::Kernel& kernel, const ir::Graph& graph,
                                const ir::Node& loop);

}  // namespace taichi_lite::passes::autodiff
