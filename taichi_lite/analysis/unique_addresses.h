// Proves that no two iterations of a parallel loop change the same element of a buffer.
//
//   for i, j in a:
//       x[i, j] += 1                        proved: the element gives i and j away
//       y[2 * i, j] = y[2 * i + 1, j] = 0   proved: each i has two rows to itself
//       total[i] += 1                       not proved: (0, 0) and (0, 1) meet
//       z[i * n + j] += 1                   not proved, though `Reach` knows it for valid indices
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// `accesses` are all the loop's logical accesses to one buffer, and `invariant` marks the values
// that all iterations share.
bool changes_are_disjoint(const ir::Node& loop, const ir::Values& accesses,
                          const ir::NodeMap<bool>& invariant);

// Whether two iterations with different indices on this axis touch different elements in
// `accesses`, of which there is at least one. `fixed` marks the values that are the same in both.
bool axis_separates(const ir::Node& loop, std::size_t loop_axis, const ir::Values& accesses,
                    const ir::NodeMap<bool>& fixed);

}  // namespace taichi_lite::analysis
