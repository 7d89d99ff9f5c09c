#include "taichi_lite/passes/autodiff/spectra/factor_flow.h"

#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/derivatives.h"

namespace taichi_lite::passes {

using namespace ir;

bool is_nonlinear(const Node& node, const NodeMap<bool>& marked) {
  if (node.category() != Category::arithmetic || !marked[&node] || is_factor(node)) return false;
  switch (node.op) {
    case Op::neg:
    case Op::add:
    case Op::sub:
    case Op::select:
    case Op::cast:
    case Op::with_derivative: return false;
    case Op::mul:
    case Op::mul_add: return marked[node.left()] && marked[node.right()];
    case Op::div: return marked[node.right()];
    default: return true;
  }
}

FactorFlow::FactorFlow(const Kernel& kernel, autodiff::Shadows shadows)
    : kernel_(kernel),
      graph_(*kernel.tasks[0].graph),
      shadows_(std::move(shadows)),
      flow_(kernel, graph_) {}

NodeMap<bool> FactorFlow::dependents(const std::function<bool(const Node&)>& is_source) const {
  // `reuse_loads` gives a value that is stored and read back the derivative of the load.
  const auto is_read_back = [&](Value value) {
    return value->op == Op::load && (shadows_.contains(value->buffer()) ||
                                     analysis::is_internal(kernel_.buffer(value->buffer())));
  };
  const auto carries_change = [&](Value source, Value dependent) {
    if (!is_float(dependent->dtype()) || analysis::is_access(*dependent)) return false;
    if (is_factor(*dependent)) return false;
    if (dependent->op == Op::with_derivative) {
      const Hint hint(*dependent);
      return source == (is_read_back(hint.stand_in()) ? hint.value() : hint.stand_in());
    }
    return info(dependent->op).derivative != derivative::zero;
  };
  Values sources;
  walk(graph_.root, [&](const Node& node) {
    if (is_source(node)) sources.push_back(&node);
  });
  return flow_.dependents_of(std::move(sources), carries_change);
}

}  // namespace taichi_lite::passes
