// Where the threads of a block work together, and which values they all have in common.
#pragma once

#include <set>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::analysis {

// The levels by which the threads of a struct-for take a dense field's cells, in the order of
// memory as in Taichi. There are none where that is row by row.
std::span<const Level> cell_order(const ir::Kernel& kernel, const ir::Node& loop);

// The shared buffers that the region accesses.
std::set<int> shared_buffers(const ir::Kernel& kernel, const ir::Region& region);

// For a task after `form_blocks`, in which threads differ by `lane_index` alone.
class BlockFacts {
 public:
  BlockFacts(const ir::Kernel& kernel, const ir::Graph& graph, Variant variant);

  // Whether the value may differ between the threads of a block that compute it together.
  [[nodiscard]] bool varies(ir::Value value) const { return facts_[value].varies; }
  // Whether the node changes nothing and does the same in every thread. Then it may run once for
  // the block, or in threads that the program does not send there, as long as it sends one.
  [[nodiscard]] bool is_common(const ir::Node& node) const { return facts_[&node].is_common; }
  // Whether the node is a convergent op, or holds one.
  [[nodiscard]] bool converges(const ir::Node& node) const { return facts_[&node].converges; }
  // Whether it is a barrier for the block, or holds one.
  [[nodiscard]] bool waits(const ir::Node& node) const { return facts_[&node].waits; }
  // Whether threads may take different ways through a branch, or leave a loop at different times.
  [[nodiscard]] bool diverges(const ir::Node& node) const;

 private:
  struct Facts {
    bool varies = false;
    bool is_common = false;
    bool converges = false;
    bool waits = false;
  };

  [[nodiscard]] bool any_varies(std::span<const ir::Value> values) const;
  bool pass_on(std::span<const ir::Value> values, const ir::Values& receivers);
  void visit(const ir::Node& node);
  void visit_control(const ir::Node& node);

  const ir::Kernel& kernel_;
  Accesses accesses_;
  ir::NodeMap<Facts> facts_;
};

}  // namespace taichi_lite::analysis
