// A stable radix sort for a GPU, by 8 bits at a time from the lowest.
//
// A survey finds the range of the keys, and so how many passes they need; the launches of any
// further ones do nothing. In a pass, each block counts the digits of its span, the counts are
// scanned, and each block then sorts its tiles in shared memory, so that it writes whole runs.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

// `pairs` and `spare` each name the keys and, if `types` has them, the values.
void dispatch_gpu_sort(dsl::Graph& graph, const PairTypes& types,
                       const std::vector<std::string>& pairs,
                       const std::vector<std::string>& spare);

}  // namespace taichi_lite::ops::sorting
