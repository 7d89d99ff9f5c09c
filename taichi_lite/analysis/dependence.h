// Which values of a loop's body depend on some of its arguments, such as the index of one axis.
#pragma once

#include <cstddef>
#include <span>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::analysis {

// A branch or an inner loop is marked if the way through it depends on them. Statements with an
// effect always are, and so are loads from a buffer that `accesses` change.
ir::NodeMap<bool> find_dependence(const ir::Graph& graph, const ir::Node& loop,
                                  std::span<const ir::Value> arguments, const Accesses& accesses);
// On the index of one axis of the parallel loop.
ir::NodeMap<bool> find_dependence_on_axis(const ir::Graph& graph, std::size_t axis,
                                          const Accesses& accesses);

}  // namespace taichi_lite::analysis
