// Removes the writes to internal buffers that nothing reads in the end, and what only they need.
// Differentiation leaves such writes behind. In this backward pass, `s` and `s.grad` are scratch:
//
//   Before                               After
//   parallel for i in x:
//       atomic_add(s, x[i])
//   atomic_add(s.grad, 2 * y.grad[0])    atomic_add(s.grad, 2 * y.grad[0])
//   parallel for i in x:                 parallel for i in x:
//       atomic_add(x.grad[i], s.grad)        atomic_add(x.grad[i], s.grad)
#pragma once

#include <memory>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

struct Remainder {
  std::shared_ptr<const ir::Graph> graph;
  ir::NodeMap<bool> loaded;  // marks the loads of the given graph that are left
};

Remainder drop_unread_writes(const ir::Kernel& kernel, const ir::Graph& graph);

}  // namespace taichi_lite::passes::autodiff
