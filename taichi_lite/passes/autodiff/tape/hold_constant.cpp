#include "taichi_lite/passes/autodiff/tape/hold_constant.h"

#include <memory>
#include <utility>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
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
      if (is_external(node) && node.traits().reads) reads_.push_back(&node);
    });
  }

 private:
  [[nodiscard]] bool is_external(const Node& node) const {
    return analysis::is_access(node) && !analysis::is_internal(held_.kernel.buffer(node.buffer()));
  }

  // Notes the write's sources, and tells whether its own element may be among them.
  bool trace_back(const Node& write) {
    const NodeMap<bool> is_source =
        flow_.sources_of({LogicalAccess(write).value()}, [](Value, Value) { return true; });
    bool updates = false;
    for (const Value read : reads_) {
      if (!is_source[read]) continue;
      held_.sources[write.buffer()].insert(read->buffer());
      updates = updates || (read->buffer() == write.buffer() && order_.may_meet(*read, write));
    }
    return updates;
  }

  void rewrite(const Node& node) override {
    if (!is_external(node) || node.op == Op::load) return copy(node);
    const bool updates = trace_back(node);
    const DType type = LogicalAccess(node).dtype();
    if (!is_float(type)) return copy(node);
    GraphBuilder& b = builder();
    Value stand_in = b.real(type, 0);
    if (node.op == Op::store && updates) {
      stand_in = mapped_element(node).load();
    } else if (node.op == Op::store) {
      held_.reset.insert(node.buffer());
    }
    copy_with_value(node,
                    b.binary(Op::with_derivative, mapped(LogicalAccess(node).value()), stand_in));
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
