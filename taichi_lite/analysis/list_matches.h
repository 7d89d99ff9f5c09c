// Recognises the branches that look for one integer in a list, and so are taken in few trips:
//
//   for k in range(count[i]):
//       if neighbours[i, k] == wanted: ...
#pragma once

#include "taichi_lite/ir/node.h"

namespace taichi_lite::analysis {

// Whether the node, which lies in this serial loop, is such a branch. A constant that is looked for
// is more often a kind or a state, which most of the list may have. Only for estimates.
bool is_list_match(const ir::Node& loop, const ir::Node& node);

// Whether the loop has such a branch with much work in it. Vector code would do that in each trip.
bool works_on_matches(const ir::Node& loop);

}  // namespace taichi_lite::analysis
