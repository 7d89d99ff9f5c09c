// Builds a parallel loop over the active cells of a node.
//
// A pool is its own list of blocks: the loop runs over the numbers that have been handed out, skips
// the free ones, and learns each block's indices from its owner. So its cost follows what is
// active, and not the size of the domain.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "taichi_lite/passes/sparse/tiles.h"

namespace taichi_lite::passes {

struct ActiveCells {
  int node = 0;
  Tile tile;
  bool in_order = false;  // one iteration walks the tree in the order of its cells
  // Set if the loop changes what is active. It then goes by a snapshot, and this scratch buffer
  // holds the number of blocks at that time.
  std::optional<int> snapshot;

  // `on_tile` comes before a tile's cells, and is given only `first`. `on_cell` builds the body.
  void emit(TreeWalker& walker, const ir::Attributes& loop,
            const std::function<void(const TilePlace&)>& on_tile,
            const std::function<void(const TilePlace&)>& on_cell) const;
  // The two tasks that come before a loop with a snapshot. The second is parallel.
  void emit_block_count(TreeWalker& walker) const;
  void emit_snapshot(TreeWalker& walker, const ir::Attributes& loop) const;

  // For `ti.inspect`.
  [[nodiscard]] std::string describe(const sparse::SparseLayout& layout) const;
};

// A parallel loop over all the positions of a node, or over the blocks of a pointer, active or not.
void for_each_position(TreeColumns& columns, int node, const ir::Attributes& loop,
                       const std::function<void(ir::Scalar)>& body);

}  // namespace taichi_lite::passes
