// What the form of a float's formula says about its sign.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// Marks the floats that are never below zero, such as `x * x + abs(y)`.
ir::NodeMap<bool> never_negative(const ir::Kernel& kernel, const ir::Graph& graph);

// Whether a minus sign is written in front of the value or of a factor, as in `-4 * a * c`.
bool is_negated(ir::Value value);

}  // namespace taichi_lite::analysis
