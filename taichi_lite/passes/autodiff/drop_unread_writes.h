// Removes the writes to internal buffers that nothing reads in the end, and what only they need.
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
