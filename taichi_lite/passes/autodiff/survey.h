// What a tape or forward mode needs to know of a kernel, whichever buffers have derivatives.
#pragma once

#include <map>
#include <set>

#include "taichi_lite/passes/autodiff/access_bounds.h"

namespace taichi_lite::passes::autodiff {

struct Survey {
  AccessBounds reads;
  AccessBounds writes;
  // For each buffer of floats, the buffers that receive a smooth function of its elements.
  std::map<int, std::set<int>> flows;
  std::set<int> returned;  // the buffers on which a result depends in that way
};

Survey survey(ir::Kernel traced, Variant variant);

}  // namespace taichi_lite::passes::autodiff
