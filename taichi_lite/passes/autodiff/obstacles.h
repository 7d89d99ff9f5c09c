// Reports what cannot be differentiated, at once or when it turns out to matter.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Throws an Error of kind `syntax` at the node's line.
[[noreturn]] void refuse(const ir::Kernel& kernel, const ir::Node& node, const std::string& reason);

// Values that a derivative kernel cannot compute. That is an error only if it needs one.
class Obstacles {
 public:
  // Builds a placeholder for the node's value: a `get` of no variable.
  ir::Value add(ir::GraphBuilder& builder, const ir::Node& node, std::string reason);
  // Refuses the first placeholder that is left in the finished graph.
  void check(const ir::Kernel& kernel, const ir::Graph& graph) const;
  static bool are_absent(const ir::Graph& graph);

 private:
  std::vector<std::string> reasons_;
};

}  // namespace taichi_lite::passes::autodiff
