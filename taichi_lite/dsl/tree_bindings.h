// The trees that a kernel uses. Each becomes memory parameters, which no caller passes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/tree.h"
#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::dsl::detail {

class TreeBindings {
 public:
  // The number of each memory parameter, with its allocation.
  using Memory = std::vector<std::pair<int, std::shared_ptr<Allocation>>>;

  explicit TreeBindings(frontend::Tracer& tracer) : tracer_(tracer) {}

  // These fix the tree's layout, and throw if it is on another device than the trees before it.
  int buffer_of(const FieldHandle& field);
  // The tree has a sparse node, though this one need not be.
  ir::TreeNode node_of(const NodeHandle& node);

  // For `LoopOptions::domain`.
  int domain_of(const NodeHandle& node);
  int domain_of(int buffer);

  [[nodiscard]] const Memory& memory() const { return memory_; }
  // Null if it uses no tree.
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }

 private:
  struct Bound {
    std::optional<int> dense_parameter;
    std::optional<int> sparse_tree;
    // By their first leaf and, if they are quantised, their first member there.
    std::map<std::pair<Layout::NodeId, std::optional<int>>, int> buffers;
  };

  Bound& bind(const std::shared_ptr<TreeStorage>& tree);

  frontend::Tracer& tracer_;
  std::map<std::shared_ptr<TreeStorage>, Bound> trees_;
  Memory memory_;
  std::shared_ptr<Device> device_;
};

}  // namespace taichi_lite::dsl::detail
