// Which of a kernel's values change with the factors of `ti.svd` and `ti.sym_eig`.
#pragma once

#include <functional>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes {

inline bool is_factor(const ir::Node& node) {
  return node.op == ir::Op::spectral_value || node.op == ir::Op::spectral_vector;
}

// Whether the op is of a higher degree than 1 in the operands that are marked.
bool is_nonlinear(const ir::Node& node, const ir::NodeMap<bool>& marked);

class FactorFlow {
 public:
  // `shadows` are the buffers that have derivatives. They matter once loads have been reused.
  explicit FactorFlow(const ir::Kernel& kernel, autodiff::Shadows shadows = {});

  // Marks the sources and what changes smoothly with them, up to memory or another factorisation.
  [[nodiscard]] ir::NodeMap<bool> dependents(
      const std::function<bool(const ir::Node&)>& is_source) const;

 private:
  const ir::Kernel& kernel_;
  const ir::Graph& graph_;
  autodiff::Shadows shadows_;
  analysis::DataFlow flow_;
};

}  // namespace taichi_lite::passes
