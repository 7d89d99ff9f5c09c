// A stable radix sort for the CPU, which crosses main memory once and does the rest in the cache.
//
//   1. Keys that are all at or near their places are sorted by insertion, and that is all.
//   2. A sample of the keys gives a table from their top bits to buckets of about equal length.
//   3. Blocks of the input count their keys for each bucket, and then move them there.
//   4. One thread finishes each bucket; see bucket_sort.h.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

// `pairs` and `spare` each name the keys and, if `types` has them, the values.
void dispatch_cpu_sort(dsl::Graph& graph, const PairTypes& types,
                       const std::vector<std::string>& pairs,
                       const std::vector<std::string>& spare);

}  // namespace taichi_lite::ops::sorting
