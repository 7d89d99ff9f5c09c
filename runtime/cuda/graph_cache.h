// The CUDA graphs that one `ti.graph` has needed. It has several where a launch that the host takes
// part in divides it, and where other arguments call for other variants of its kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/cuda/graph.h"

namespace taichi_lite::cuda {

// The context must be current to use it, and one thread uses it at a time.
class GraphCache {
 public:
  explicit GraphCache(const Context& context) : context_(context) {}

  // The graph for these launches, whose places among the distinct steps are `steps`. Null the first
  // time, since recording costs more than a single run saves, and if there is no memory for it.
  Graph* find(std::span<const Graph::Launch> launches, std::span<const std::size_t> steps);

 private:
  struct Entry {
    // Each launch's step and the number of its kernel. Rows of the same steps have the same
    // arguments throughout a run, so they share a graph with no update between them.
    std::vector<std::uint64_t> key;
    std::unique_ptr<Graph> graph;
    std::uint64_t last_use = 0;
  };

  const Context& context_;
  std::vector<Entry> entries_;
  std::vector<std::uint64_t> key_;  // a member, so that a steady run allocates nothing
  std::uint64_t uses_ = 0;
};

}  // namespace taichi_lite::cuda
