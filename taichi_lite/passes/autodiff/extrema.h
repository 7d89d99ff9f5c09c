// Atomic float minima and maxima. A derivative kernel finds the winner by computing each operand
// again, so it has to arrive at the same bits.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Whether the node is an atomic minimum or maximum of floats.
bool is_float_extremum(const ir::Node& node);

// Marks the floats that the operands of those are computed from.
ir::NodeMap<bool> sources_of_extrema(const ir::Kernel& kernel, const ir::Graph& graph);

}  // namespace taichi_lite::passes::autodiff
