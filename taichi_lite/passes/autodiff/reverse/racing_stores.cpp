#include "taichi_lite/passes/autodiff/reverse/racing_stores.h"

#include <algorithm>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/contention.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

std::set<int> racing_buffers(const Kernel& kernel, const Graph& graph, const Node& loop,
                             const Shadows& gradients) {
  if (kernel.hints[loop.hints()].in_order) return {};
  bool deactivates = false;
  walk(loop.regions[0], [&](const Node& node) { deactivates |= analysis::deactivates(node); });
  if (deactivates) return {};
  const analysis::Accesses accesses(kernel, loop.regions[0], {});
  for (const auto& [buffer, gradient] : gradients) {
    const bool is_read = std::ranges::any_of(accesses.to(buffer), &Node::used);
    if (is_read && !accesses.is_read_only(buffer)) return {};
  }
  std::set<int> racing = contended_buffers(kernel, graph, loop);
  std::erase_if(racing, [&](int buffer) {
    return !gradients.contains(buffer) || analysis::is_internal(kernel.buffer(buffer)) ||
           std::ranges::count(accesses.to(buffer), Op::atomic, &Node::op) > 0;
  });
  return racing;
}

Value is_same_but_for_rounding(GraphBuilder& b, Value computed, Value stored) {
  const DType type = stored->dtype();
  const Value allowed =
      b.binary(Op::mul, b.unary(Op::abs, stored), b.real(type, type == DType::f64 ? 1e-12 : 1e-5));
  return b.binary(Op::less_equal, b.unary(Op::abs, b.binary(Op::sub, computed, stored)), allowed);
}

}  // namespace taichi_lite::passes::autodiff
