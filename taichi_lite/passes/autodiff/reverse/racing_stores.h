// Where iterations may assign to one element, as in `y[index[i]] = x[i]`, its gradient belongs to
// the one whose value stayed. The backward pass runs such a loop in two rounds. In the first, only
// a store whose value is still in memory takes the gradient. The second runs if any was not, and
// hands out what is left, which is the gradient of elements that have changed since.
//
//   Before                            After
//   parallel for i in x:              parallel for i in x:
//       y[index[i]] = x[i]                if y[index[i]] == x[i]:  # but for rounding
//                                             x.grad[i] += atomic_exchange(y.grad[index[i]], 0)
//                                         else:
//                                             deferred = True
//                                     if deferred:
//                                         parallel for i in x:
//                                             if y[index[i]] != x[i]:
//                                                 x.grad[i] += atomic_exchange(y.grad[index[i]], 0)
#pragma once

#include <set>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// The contended fields and arrays with gradients that this parallel loop only assigns to. There are
// none if it both reads and writes a buffer with a gradient, or deactivates cells, since it cannot
// then be run twice, or if it runs in order.
std::set<int> racing_buffers(const ir::Kernel& kernel, const ir::Graph& graph, const ir::Node& loop,
                             const Shadows& gradients);

// Whether a value that was computed again equals the stored one, but for rounding.
ir::Value is_same_but_for_rounding(ir::GraphBuilder& b, ir::Value computed, ir::Value stored);

}  // namespace taichi_lite::passes::autodiff
