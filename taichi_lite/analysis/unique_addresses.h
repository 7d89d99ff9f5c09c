// Proves that no two iterations of a parallel loop change the same element of a buffer.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// `accesses` are all the loop's logical accesses to one buffer of this rank, and `invariant` marks
// the values that all iterations share.
bool changes_are_disjoint(const ir::Node& loop, const ir::Values& accesses, int rank,
                          const ir::NodeMap<bool>& invariant);

// Whether iterations that differ on this axis alone touch different elements in `accesses`. `fixed`
// marks the values that such iterations share.
bool axis_separates(const ir::Node& loop, std::size_t loop_axis, const ir::Values& accesses,
                    int rank, const ir::NodeMap<bool>& fixed);

}  // namespace taichi_lite::analysis
