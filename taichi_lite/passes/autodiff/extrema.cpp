#include "taichi_lite/passes/autodiff/extrema.h"

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

bool is_float_extremum(const Node& node) {
  return (node.op == Op::atomic || node.op == Op::modify) && is_float(node.dtype()) &&
         (node.atomic == AtomicOp::min || node.atomic == AtomicOp::max);
}

NodeMap<bool> sources_of_extrema(const Kernel& kernel, const Graph& graph) {
  Values operands;
  walk(graph.root, [&](const Node& node) {
    if (!is_float_extremum(node)) return;
    operands.push_back(node.op == Op::atomic ? LogicalAccess(node).value()
                                             : VariableAccess(node).value());
  });
  // Fast math changes no integer.
  const auto is_inexact = [](Value source, Value /*dependent*/) {
    return source->type.kind == Type::Kind::none || is_float(source->dtype());
  };
  return analysis::DataFlow(kernel, graph).sources_of(operands, is_inexact);
}

}  // namespace taichi_lite::passes::autodiff
