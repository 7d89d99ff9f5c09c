// Guesses how a varying integer steps from lane to lane in most vectors: a clamped or wrapped
// index by one, and a quotient not at all. Code must test a guess before it relies on it.
#pragma once

#include <cstdint>
#include <optional>

#include "taichi_lite/analysis/uniformity.h"

namespace taichi_lite::analysis {

ir::NodeMap<std::optional<std::int64_t>> guess_strides(const ir::Graph& graph,
                                                       const ir::NodeMap<Variation>& variation,
                                                       int lanes);

}  // namespace taichi_lite::analysis
