#include "taichi_lite/passes/autodiff/tape/hold_constant.h"

#include <memory>
#include <utility>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/accesses.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/tape/access_order.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

class Holder : public Rewriter {
 public:
  Holder(HeldConstant& held, const Graph& graph, Variant variant)
      : Rewriter(graph), held_(held), order_(held.kernel, variant), flow_(held.kernel, graph) {
    walk(graph.root, [&](const Node& node) {
      if (is_external(node) && node.op != Op::store) reads_.push_back(&node);
    });
  }

 private:
  [[nodiscard]] bool is_external(const Node& node) const {
    return analysis::is_access(node) && !analysis::is_internal(held_.kernel.buffer(node.target));
  }

  // Notes the write's sources, and tells whether its own element may be among them.
  bool trace_back(const Node& write) {
    const NodeMap<bool> is_source =
        flow_.sources_of({write.operands.back()}, [](Value, Value) { return true; });
    bool updates = false;
    for (const Value read : reads_) {
      if (!is_source[read]) continue;
      held_.sources[write.target].insert(read->target);
      updates = updates || (read->target == write.target && order_.may_meet(*read, write));
    }
    return updates;
  }

  void rewrite(const Node& node) override {
    if (!is_external(node) || node.op == Op::load) return copy(node);
    const bool updates = trace_back(node);
    const DType type = node.operands.back()->dtype();
    if (!is_float(type)) return copy(node);
    Builder& b = builder();
    Value stand_in = b.real(type, 0);
    if (node.op == Op::store && updates) {
      stand_in = Element{b, node.target, type, mapped(address_of(held_.kernel, node))}.load();
    } else if (node.op == Op::store) {
      held_.reset.insert(node.target);
    }
    Values operands = mapped(node.operands);
    operands.back() = b.binary(Op::with_derivative, operands.back(), stand_in);
    replace(&node, b.append(node.op, node.type, std::move(operands), node));
  }

  HeldConstant& held_;
  AccessOrder order_;
  analysis::DataFlow flow_;
  Values reads_;
};

}  // namespace

HeldConstant hold_constant(Kernel traced, Variant variant) {
  expose_values(traced);
  HeldConstant held{std::move(traced), {}, {}};
  const std::shared_ptr<const Graph> graph = held.kernel.tasks[0].graph;
  held.kernel.tasks[0].graph = Holder(held, *graph, variant).run();
  return held;
}

}  // namespace taichi_lite::passes::autodiff
