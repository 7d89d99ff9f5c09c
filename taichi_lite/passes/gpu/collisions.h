// Tells whether several threads of a warp are likely to update one address. Memory takes such
// atomics one after another, so it then pays to combine them first: on an H100, sorted particles
// reach their grid eight times as fast. Otherwise the search for equal addresses is a waste.
#pragma once

#include <cstdint>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::passes {

enum class Collisions : std::uint8_t {
  unlikely,  // `sums[j] += a[i, j]`
  likely,    // `sums[i] += a[i, j]`, `pooled[i // 8] += a[i]`
  by_data,   // `sums[index[i]] += a[i]`; see offset_probe.h
};

// For the `update` nodes of the parallel loop, whose last index differs from thread to thread.
ir::NodeMap<Collisions> predict_collisions(const ir::Graph& graph, const ir::Node& loop);

}  // namespace taichi_lite::passes
