// Rewrites the updates whose derivative depends on the order in which they happen, so that a launch
// and its backward pass agree on one.
//
//   Before                              After
//   parallel for i in a:                parallel for i in a:  # in order
//       atomic_mul(p[b[i]], a[i])           p[b[i]] = p[b[i]] * a[i]
//
// Sums never need that. Nor do minima, maxima and racing stores, while the outcome stays in memory.
#pragma once

#include <set>

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Takes a prepared kernel, and says whether it changed that. The backward pass cannot read the
// `unstable` buffers.
bool order_updates(ir::Kernel& kernel, const Shadows& gradients, Variant variant,
                   const std::set<int>& unstable);

}  // namespace taichi_lite::passes::autodiff
