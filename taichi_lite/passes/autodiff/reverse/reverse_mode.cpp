#include "taichi_lite/passes/autodiff/reverse/reverse_mode.h"

#include <utility>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/obstacles.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"
#include "taichi_lite/passes/autodiff/reverse/overwrites.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// A parallel sum comes out a little different each time, so nothing would equal the stored
// extremum.
void refuse_extrema_of_sums(const Kernel& kernel, const Graph& graph, const Shadows& gradients) {
  Values sums;
  Values extrema;
  walk(graph.root, [&](const Node& node) {
    if (node.op != Op::atomic || !is_float(node.dtype())) return;
    const bool internal = analysis::is_internal(kernel.buffer(node.buffer()));
    if (internal && !is_float_extremum(node)) sums.push_back(&node);
    if (!internal && is_float_extremum(node) && gradients.contains(node.buffer()))
      extrema.push_back(&node);
  });
  if (sums.empty() || extrema.empty()) return;
  const NodeMap<bool> inexact =
      analysis::DataFlow(kernel, graph).dependents_of(sums, [](Value /*source*/, Value dependent) {
        return dependent->type.kind == Type::Kind::none || is_float(dependent->dtype());
      });
  for (const Value extremum : extrema) {
    if (!inexact[LogicalAccess(*extremum).value()]) continue;
    refuse(kernel, *extremum,
           "the winner cannot be found again, since the operand depends on a variable that a "
           "parallel loop sums; keep that sum in a field");
  }
}

}  // namespace

Kernel reverse_mode(Kernel traced, const Shadows& gradients) {
  prepare_for_reverse_mode(traced, gradients);
  refuse_extrema_of_sums(traced, *traced.tasks[0].graph, gradients);
  BackwardPass backward = build_backward_pass(traced, gradients, Runner::user);
  refuse_overwrites(traced, backward);
  return std::move(backward.kernel);
}

}  // namespace taichi_lite::passes::autodiff
