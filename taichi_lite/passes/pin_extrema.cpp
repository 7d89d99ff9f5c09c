#include "taichi_lite/passes/pin_extrema.h"

#include <algorithm>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class Pinner : public Rewriter {
 public:
  Pinner(const Graph& graph, const NodeMap<bool>& pinned) : Rewriter(graph), pinned_(pinned) {}

 private:
  void rewrite(const Node& node) override {
    if (pinned_[&node]) builder().set_fast_math(false);
    copy(node);
  }

  const NodeMap<bool>& pinned_;
};

}  // namespace

bool is_float_extremum(const Node& node) {
  return (node.op == Op::atomic || node.op == Op::modify) && is_float(node.dtype()) &&
         (node.atomic == AtomicOp::min || node.atomic == AtomicOp::max);
}

NodeMap<bool> sources_of_extrema(const Kernel& kernel, const Graph& graph) {
  Values operands;
  walk(graph.root, [&](const Node& node) {
    if (is_float_extremum(node)) operands.push_back(node.operands.back());
  });
  // An integer is exact, except where rounding happens to carry it across a threshold.
  const auto is_inexact = [](Value source, Value /*dependent*/) {
    return source->type.kind == Type::Kind::none || is_float(source->dtype());
  };
  return analysis::DataFlow(kernel, graph).sources_of(operands, is_inexact);
}

void pin_extrema(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (std::ranges::none_of(task.graph->nodes, is_float_extremum)) continue;
    task.graph = Pinner(*task.graph, sources_of_extrema(kernel, *task.graph)).run();
  }
}

}  // namespace taichi_lite::passes
