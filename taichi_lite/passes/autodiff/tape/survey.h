// What a tape or forward mode needs to know of a kernel, whichever buffers have derivatives.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "taichi_lite/passes/autodiff/tape/access_bounds.h"

namespace taichi_lite::passes::autodiff {

// See TreeChanges.
struct TreeSurvey {
  bool activates = false;
  bool deactivates = false;
  bool refills = false;
};

struct Survey {
  AccessBounds reads;
  AccessBounds writes;
  // For each buffer, those that receive a smooth function of its elements, or the bits of one.
  std::map<int, std::set<int>> flows;
  std::set<int> returned;  // the buffers on which a float result depends in that way
  std::vector<TreeSurvey> trees = {};
};

Survey survey(ir::Kernel traced, Variant variant);

}  // namespace taichi_lite::passes::autodiff
