// Keeps the cooperative tasks of a kernel from a pass that would move code across their barriers.
#pragma once

#include <functional>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// The pass sees an empty serial task in the place of each.
void hide_cooperation(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& pass);

}  // namespace taichi_lite::passes
