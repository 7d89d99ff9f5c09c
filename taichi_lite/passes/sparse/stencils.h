// Accesses around a point that the data picks, as a particle's 27 grid nodes are. A stencil no
// wider than a block lies in at most two blocks on each axis, so only the blocks at its corners are
// looked up, and each access chooses among those:
//
//   x[b], x[b + 1], x[b + 2]  =>  low = block of b, high = block of b + 2
//                                 low, select((b + 1) // 4 == (b + 2) // 4, high, low), high
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/passes/sparse/tree_walker.h"

namespace taichi_lite::passes {

// An access of the source graph, to a node that lies in a pool.
struct StencilAccess {
  const ir::Node* access;
  ir::TreeNode holder;
  Intent intent;
};

class Stencil {
 public:
  // Those that are worth it. The accesses all run if the first does, with no deactivation between.
  static std::vector<Stencil> find(const ir::Kernel& kernel,
                                   std::span<const StencilAccess> accesses);

  [[nodiscard]] std::vector<const ir::Node*> accesses() const;

  // Takes the cell of one of the accesses, in program order, and gives the same cell in terms that
  // the walker knows. The first call finds the blocks.
  TreeCell adopt(TreeWalker& walker, const StencilAccess& access, TreeCell cell);

 private:
  using Offsets = std::vector<std::int64_t>;  // on each axis of the pointer

  [[nodiscard]] bool is_worthwhile() const;
  [[nodiscard]] std::vector<Offsets> corners() const;
  [[nodiscard]] ir::Value index_at(const IndexMath& math, std::size_t axis,
                                   std::int64_t offset) const;
  [[nodiscard]] TreeCell block_at(const IndexMath& math, const Offsets& offsets) const;
  void share_upper_blocks(TreeWalker& walker) const;
  ir::Value choose_block(const IndexMath& math, Offsets offsets, std::size_t axis) const;

  int pointer_ = 0;
  Intent intent_ = Intent::read;
  Offsets block_extents_;
  Offsets low_;
  Offsets high_;
  std::map<const ir::Node*, Offsets> offsets_;

  ir::Values base_;  // the indices that the offsets count from, once the first access is built
  std::map<Offsets, ir::Value> corner_blocks_;
};

}  // namespace taichi_lite::passes
