#include "taichi_lite/passes/autodiff/tape/survey.h"

#include <algorithm>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

Survey survey(Kernel traced, Variant variant) {
  prepare(traced);
  const Graph& graph = *traced.tasks[0].graph;
  Values reads;
  Values writes;
  std::map<int, Values> reads_of;
  walk(graph.root, [&](const Node& node) {
    if (!analysis::is_access(node) || analysis::is_internal(traced.buffer(node.buffer()))) return;
    if (node.traits().writes) writes.push_back(&node);
    if (!node.traits().reads || !node.used) return;
    reads.push_back(&node);
    reads_of[node.buffer()].push_back(&node);
  });
  const AccessOrder order(traced, variant);
  Survey found{{traced, order, reads}, {traced, order, writes}, {}, {}};
  const analysis::DataFlow flow(traced, graph);
  for (const auto& [buffer, loads] : reads_of) {
    const NodeMap<bool> varied = flow.dependents_of(loads, carries_change);
    const auto is_varied = [&](Value value) { return varied[value] && is_float(value->dtype()); };
    for (const Value write : writes) {
      if (varied[LogicalAccess(*write).value()]) found.flows[buffer].insert(write->buffer());
    }
    if (std::ranges::any_of(graph.root.yields, is_varied)) found.returned.insert(buffer);
  }
  const TreeChanges changes(traced);
  for (int tree = 0; tree < std::ssize(traced.trees); ++tree)
    found.trees.push_back(
        {changes.activates(tree), changes.deactivates(tree), changes.refills(tree)});
  return found;
}

}  // namespace taichi_lite::passes::autodiff
