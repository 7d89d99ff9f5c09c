// The part of a parallel loop that is simplest to run: one flat row if the loop is elementwise, and
// otherwise the columns in which border tests and clamps have a known outcome.
#pragma once

#include <memory>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes {

// The graph has both loops, so it is only a draft: a pass has to take from `whole` the iterations
// that it keeps of `fast`. The two differ at most in the range of their last axis.
struct FastPart {
  std::shared_ptr<const ir::Graph> graph;
  const ir::Node* fast = nullptr;  // null if nothing is left of it
  const ir::Node* whole = nullptr;

  // Whether `fast` has only the last axis of `whole`, whose others then have one index each.
  [[nodiscard]] bool is_flat() const {
    return ir::Parallel(*fast).axes() < ir::Parallel(*whole).axes();
  }
};

// Unless `leaves_borders`, a part that is not flat is all of the loop.
FastPart find_fast_part(const ir::Graph& graph, bool leaves_borders);

// Makes one row of the parallel loop, if it is flat whatever the arguments are.
std::shared_ptr<const ir::Graph> flatten_if_known(const std::shared_ptr<const ir::Graph>& graph);

}  // namespace taichi_lite::passes
