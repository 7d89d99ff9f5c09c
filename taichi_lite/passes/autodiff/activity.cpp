#include "taichi_lite/passes/autodiff/activity.h"

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/derivatives.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/autodiff/obstacles.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

namespace {

// Whether the value is put together from words of the call stack.
bool comes_from_frame(const Kernel& kernel, Value value) {
  while (value->op == Op::bit_cast || value->op == Op::cast || value->op == Op::bit_or)
    value = value->left();
  return value->op == Op::load && kernel.buffer(value->buffer()).is_call_stack;
}

void refuse_cooperation(const Kernel& kernel, const NodeMap<bool>& active) {
  Value cooperation = nullptr;
  bool is_active = false;
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (cooperation == nullptr && is_cooperation(kernel, node)) cooperation = &node;
    is_active = is_active || active[&node];
  });
  if (cooperation == nullptr || !is_active) return;
  refuse(
      kernel, *cooperation,
      "ti.simt has no derivative; give the kernel one with @ti.ad.grad_replaced, or call it in a "
      "@ti.ad.no_grad function");
}

}  // namespace

bool carries_change(Value source, Value dependent) {
  if (dependent->category() != Category::arithmetic) return true;
  const OpInfo& declared = info(dependent->op);
  if (declared.rule == TypeRule::comparison) return false;
  if (dependent->op == Op::with_derivative) return source == Hint(*dependent).stand_in();
  if (dependent->op == Op::cast) return is_float(source->dtype()) == is_float(dependent->dtype());
  return !is_float(dependent->dtype()) || declared.derivative != derivative::zero;
}

NodeMap<bool> find_active_values(Kernel& kernel, Shadows& shadows, std::string_view role) {
  const Graph& graph = *kernel.tasks[0].graph;
  Values inputs;
  Values outputs;
  walk(graph.root, [&](const Node& node) {
    if (!analysis::is_access(node) || !shadows.contains(node.buffer())) return;
    if (node.traits().reads) inputs.push_back(&node);
    if (node.traits().writes) outputs.push_back(LogicalAccess(node).value());
  });
  const analysis::DataFlow flow(kernel, graph);
  const NodeMap<bool> varied = flow.dependents_of(inputs, carries_change);
  const NodeMap<bool> useful = flow.sources_of(outputs, carries_change);
  NodeMap<bool> active(graph);
  for (const Node& node : graph.nodes) {
    active[&node] = varied[&node] && useful[&node] && is_float(node.dtype());
  }
  refuse_cooperation(kernel, active);
  walk(graph.root, [&](const Node& node) {
    if (!active[&node]) return;
    if (node.op == Op::bit_cast && comes_from_frame(kernel, &node)) {
      refuse(kernel, node,
             "a float that is computed before this recursive call and used after it has no "
             "derivative; write the recursion as a loop");
    }
    if (node.op == Op::bit_cast) {
      refuse(kernel, node,
             "this float is made from the bits of another, by ti.bit_cast or ti.frexp, and so has "
             "no derivative");
    }
    if (analysis::is_access(node) && !shadows.contains(node.buffer())) {
      shadows[node.buffer()] = add_internal_shadow(kernel, node.buffer(), role);
    }
  });
  return active;
}

}  // namespace taichi_lite::passes::autodiff
