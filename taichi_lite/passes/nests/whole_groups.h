// Builds the main part of an unrolled loop.
#pragma once

#include <cstddef>
#include <functional>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// How often a loop counts from `begin` up to `end`. It is unsigned, so it cannot overflow.
ir::Value trips_between(ir::GraphBuilder& builder, ir::Value begin, ir::Value end);

// Repeats `group` while at least `trips` trips are left, which is a power of two, and gives the
// carried values then. The one at `counter` is the index, which `group` has to advance by `trips`.
ir::Values run_whole_groups(ir::GraphBuilder& builder, ir::Values initial, std::size_t counter,
                            ir::Value end, int trips,
                            const std::function<ir::Values(const ir::Values&)>& group);

// The attributes of a copy of the loop that only runs a few trips, such as those left after that.
inline ir::Attributes for_few_trips(ir::Attributes loop) {
  loop.rolled = true;
  return loop;
}

}  // namespace taichi_lite::passes
