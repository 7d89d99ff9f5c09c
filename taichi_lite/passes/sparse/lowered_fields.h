// Which buffer of a tree's columns stands for each sparse field in one task.
//
// Mostly each field has its own. Fields that lie side by side share one where the task changes them
// alike, so that a particle's momentum and mass reach a grid node in one vector addition.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/passes/sparse/tree_columns.h"

namespace taichi_lite::passes {

struct LoweredField {
  int buffer = 0;
  int first_component = 0;
  // While a thread is in a tile, no other changes that tile of this field's column.
  bool is_exclusive = false;
};

class LoweredFields {
 public:
  // `trees` has an entry for each of the kernel's. The task writes the `exclusive_columns`, which
  // are memory parameters, only in its struct-for's own cell.
  LoweredFields(const ir::Kernel& kernel, const ir::Task& task, std::vector<TreeColumns*> trees,
                const std::set<int>& exclusive_columns);

  // A field whose components lie in several trees has a buffer in each.
  LoweredField of(int field, int tree);

  // The task's copied targets, in terms of these buffers.
  std::vector<ir::CopiedTarget>& copied() { return copied_; }

 private:
  [[nodiscard]] int tree_of(int parameter) const;
  void add(const std::vector<int>& fields, int tree, std::optional<int> stored_with,
           bool is_exclusive);
  void join_exclusive(const std::set<int>& accessed, int column);
  void join_copied(const std::vector<ir::CopiedTarget>& targets);

  const ir::Kernel& kernel_;
  std::vector<TreeColumns*> trees_;
  std::map<std::pair<int, int>, LoweredField> fields_;  // by field and tree
  std::vector<ir::CopiedTarget> copied_;
};

}  // namespace taichi_lite::passes
