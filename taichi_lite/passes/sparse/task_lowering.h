// The part of `lower_sparse` that rewrites one task.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "taichi_lite/passes/sparse/active_cells.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// What a task does to one tree, as sets of nodes.
struct TreeEffects {
  std::set<int> activated;
  std::set<int> deactivated;
  // Those of them where one iteration may deactivate a cell that another is at.
  std::set<int> deactivated_for_others;
  std::set<int> queried;
  bool writes = false;
};

struct TaskEffects {
  std::vector<TreeEffects> trees;
  // The fields that are written in a block that may have been inactive when the iteration began.
  std::set<int> unsettled_fields;
  // For each memory parameter that is written: whether that is only by stores to the loop's own
  // tile.
  std::map<int, bool> written_columns;

  [[nodiscard]] std::set<int> exclusive_columns() const;

  // Whether a loop over the node's active cells would meet these changes.
  [[nodiscard]] bool disturbs(const ir::Kernel& kernel, ir::TreeNode domain) const;
  // Whether a write may land in a cell of this node after another iteration has zeroed that.
  [[nodiscard]] bool may_race(const ir::Task& task, ir::TreeNode node) const;
};

struct LoweredTask {
  std::shared_ptr<const ir::Graph> graph;
  std::vector<ir::CopiedTarget> copied;
  TaskEffects effects;
};

// Which accesses name a struct-for's own cell shows only as they are rewritten, and the best code
// depends on that. So a task is lowered twice: with no `known` effects, to learn them, and again.
LoweredTask lower_task(ir::Kernel& kernel, const ir::Task& task, const Target& target,
                       const std::optional<ActiveCells>& loop, const TaskEffects* known);

}  // namespace taichi_lite::passes
