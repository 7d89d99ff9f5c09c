// Finds the values that need a derivative.
#pragma once

#include <string_view>

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Whether a derivative passes along this step of the data flow. The bits of a float are followed
// too, so that a float made from them can be refused.
bool carries_change(ir::Value source, ir::Value dependent);

// Marks the floats that depend smoothly on a buffer with a shadow, and on which such a buffer
// depends in turn. The internal buffers that they pass through are given shadows with this role.
ir::NodeMap<bool> find_active_values(ir::Kernel& kernel, Shadows& shadows, std::string_view role);

}  // namespace taichi_lite::passes::autodiff
