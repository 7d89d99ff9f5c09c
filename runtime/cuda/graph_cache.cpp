#include "taichi_lite/runtime/cuda/graph_cache.h"

#include <algorithm>

namespace taichi_lite::cuda {
namespace {

// A run that cycles through more than this finds none a second time, and so records none.
constexpr std::size_t most_entries = 64;

}  // namespace

Graph* GraphCache::find(std::span<const Graph::Launch> launches,
                        std::span<const std::size_t> steps) {
  key_.clear();
  for (std::size_t k = 0; k < launches.size(); ++k) {
    key_.push_back(steps[k]);
    key_.push_back(launches[k].kernel->number);
  }
  const auto found = std::ranges::find(entries_, key_, &Entry::key);
  if (found == entries_.end()) {
    Entry& entry = entries_.size() < most_entries
                       ? entries_.emplace_back()
                       : *std::ranges::min_element(entries_, {}, &Entry::last_use);
    entry = {key_, nullptr, ++uses_};
    return nullptr;
  }
  found->last_use = ++uses_;
  if (!found->graph) found->graph = Graph::record(context_, launches);
  return found->graph.get();
}

}  // namespace taichi_lite::cuda
