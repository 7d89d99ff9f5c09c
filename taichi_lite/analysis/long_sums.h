// Finds the float additions with which a long serial loop accumulates, in a variable or an element.
#pragma once

#include "taichi_lite/ir/node.h"

namespace taichi_lite::analysis {

// A loop is long if it has 16 trips or more, or a number that only the run can tell. The addition
// of a negated term counts only if all the terms of its sum are negated, so that none cancels
// another.
ir::NodeMap<bool> find_long_sums(const ir::Graph& graph);

}  // namespace taichi_lite::analysis
