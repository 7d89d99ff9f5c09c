// Finds the values that need a derivative.
#pragma once

#include <string_view>

#include "taichi_lite/passes/autodiff/twins.h"

namespace taichi_lite::passes::autodiff {

// Marks the floats that depend smoothly on a buffer with a twin, and on which such a buffer depends
// in turn. The internal buffers that they pass through are given twins with this role.
ir::NodeMap<bool> find_active_values(ir::Kernel& kernel, Twins& twins, std::string_view role);

}  // namespace taichi_lite::passes::autodiff
