// Decides, for each serial loop inside a parallel one, whether the lanes hold neighbouring
// iterations of the parallel loop or of that loop itself. In
//
//   for i in range(n):
//       for j in range(m): s += a[i, j]     lanes along j load a vector, and along i they gather
//       for k in range(m): t += b[k, i]     here it is the other way round
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "taichi_lite/analysis/carried_values.h"
#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/search_loops.h"

namespace taichi_lite::passes {

// A loop that takes the lanes.
struct InnerLanes {
  analysis::Counter counter;
  std::vector<analysis::CarriedValue> carried;  // unless it is a search
  std::optional<analysis::Search> search;
  std::int64_t fewest_trips = 0;  // that repay starting it, and combining the lanes afterwards
  int vectors = 1;                // in each pass; 0 for a body so long that it only runs masked
  // Its reads of rows that an earlier loop has brought into the cache. Memory would idle meanwhile,
  // so they prefetch the rows of the next vector.
  ir::Values second_reads = {};
};

struct NestPlan {
  int lanes = 1;
  std::map<ir::Value, InnerLanes> inner_loops;
  analysis::LoopScales scales;     // also of the loops whose trips will be joined
  bool is_mostly_gathers = false;  // some loop is, wherever the lanes go
  std::vector<ir::Remark> remarks;
};

// `busy_lanes` is how many of the lanes the parallel loop can fill.
NestPlan plan_nest(const ir::Kernel& kernel, const ir::Graph& graph,
                   const ir::NodeMap<analysis::Variation>& variation, int lanes, int busy_lanes,
                   Variant variant, const Target& target);

}  // namespace taichi_lite::passes
