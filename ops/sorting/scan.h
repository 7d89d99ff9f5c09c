// Prefix sums in three steps: the totals of spans, their own prefix sum, and then each span from
// its start. The spans depend only on the length, so every run rounds in the same way.
#pragma once

#include <string>

#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

struct ScanPlan {
  DType input = DType::i32;
  DType output = DType::i32;
  bool exclusive = false;
};

// `input` and `output` may be one name.
void dispatch_scan(dsl::Graph& graph, Arch arch, const ScanPlan& plan, const std::string& input,
                   const std::string& output);

}  // namespace taichi_lite::ops::sorting
