#include "taichi_lite/analysis/data_flow.h"

#include "taichi_lite/analysis/effects.h"

#include <span>
#include <utility>

namespace taichi_lite::analysis {
namespace {

using namespace ir;

template <typename Passes>
NodeMap<bool> reach(const Graph& graph, const NodeMap<Values>& steps, Values pending,
                    const Passes& passes) {
  NodeMap<bool> reached(graph, false);
  for (const Value value : pending) reached[value] = true;
  while (!pending.empty()) {
    const Value from = pending.back();
    pending.pop_back();
    for (const Value to : steps[from]) {
      if (reached[to] || !passes(from, to)) continue;
      reached[to] = true;
      pending.push_back(to);
    }
  }
  return reached;
}

}  // namespace

DataFlow::DataFlow(const Kernel& kernel, const Graph& graph)
    : graph_(graph), sources_(graph), dependents_(graph) {
  // The first write stands for all of them, which keeps the number of links linear.
  Values first_writes(kernel.variables.size() + kernel.buffers.size(), nullptr);
  std::vector<std::pair<Value, std::size_t>> reads;
  walk(graph.root, [&](const Node& node) {
    if (node.category() == Category::arithmetic) {
      for (const Value operand : node.operands) link(operand, &node);
    }
    if (node.op == Op::shuffle) link(WarpExchange(node).value(), &node);
    if (node.op == Op::scan_threads) link(node.operand(), &node);
    if (node.category() == Category::control) link_control(node);
    const bool on_buffer = node.traits().addressing == Addressing::logical;
    if (on_buffer ? !is_internal(kernel.buffer(node.buffer())) : !is_variable_access(node)) return;
    const std::size_t home = on_buffer ? kernel.variables.size() + node.buffer() : node.variable();
    if (node.traits().reads) reads.emplace_back(&node, home);
    if (!node.traits().writes) return;
    link(on_buffer ? LogicalAccess(node).value() : VariableAccess(node).value(), &node);
    if (first_writes[home] == nullptr) first_writes[home] = &node;
    link(&node, first_writes[home]);
  });
  for (const auto& [read, home] : reads) {
    if (first_writes[home] != nullptr) link(first_writes[home], read);
  }
}

void DataFlow::link(Value source, Value dependent) {
  sources_[dependent].push_back(source);
  dependents_[source].push_back(dependent);
}

void DataFlow::link_control(const Node& node) {
  const auto link_all = [&](std::span<const Value> values, const Values& receivers) {
    for (std::size_t k = 0; k < receivers.size(); ++k) link(values[k], receivers[k]);
  };
  if (node.op != Op::loop) {
    for (const Region& region : node.regions) link_all(region.yields, node.results);
    return;
  }
  const Region& body = node.regions[0];
  link_all(Loop(node).initial(), body.arguments);
  link_all(body.yields, body.arguments);
  for (const Node* inner : body.body) {
    if (inner->op == Op::exit_if) link_all(Exit(*inner).results(), node.results);
  }
}

NodeMap<bool> DataFlow::sources_of(Values values, const Filter& passes) const {
  return reach(graph_, sources_, std::move(values),
               [&](Value dependent, Value source) { return passes(source, dependent); });
}

NodeMap<bool> DataFlow::dependents_of(Values values, const Filter& passes) const {
  return reach(graph_, dependents_, std::move(values), passes);
}

}  // namespace taichi_lite::analysis
