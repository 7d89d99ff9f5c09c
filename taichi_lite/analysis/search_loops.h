// Recognises a counted loop that does nothing until it finds what it looks for:
//
//   for j in range(n):
//       if a[j] == wanted:
//           at = j
//           break
#pragma once

#include <optional>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {

struct Search {
  Counter counter;
  ir::Value found;  // the condition that ends the loop early
  // The reads and arithmetic of the body that give it, in order. They need only the counter.
  ir::Values test;
};

// An iteration in which `found` does not hold has no effect, so it can be skipped.
std::optional<Search> find_search(const ir::Node& node);

}  // namespace taichi_lite::analysis
