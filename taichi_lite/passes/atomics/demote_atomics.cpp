#include "taichi_lite/passes/atomics/demote_atomics.h"

#include <algorithm>
#include <span>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/atomics/atomic_report.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_serial(const Task& task) { return !task.parallel || task.in_order; }

class Demoter : public Rewriter {
 public:
  Demoter(const Kernel& kernel, Task& task, const std::vector<bool>& demoted)
      : Rewriter(*task.graph), kernel_(kernel), task_(task), demoted_(demoted) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::atomic || !demoted_[static_cast<std::size_t>(node.buffer())]) {
      copy(node);
      return;
    }
    report_atomic(
        kernel_, task_, node, AtomicLowering::plain,
        is_serial(task_) ? "the code is serial" : "no other iteration changes this element");
    const Element element = mapped_element(node);
    const Value old = element.load();
    element.store(apply_atomic(builder(), node.atomic, old, mapped(LogicalAccess(node).data())));
    replace(&node, old);
  }

  const Kernel& kernel_;
  Task& task_;
  const std::vector<bool>& demoted_;
};

}  // namespace

void demote_atomics(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    const Graph& graph = *task.graph;
    const analysis::Accesses accesses(kernel, graph.root, variant);
    const auto invariant = task.parallel ? analysis::invariant_values(graph) : NodeMap<bool>(graph);
    std::vector<bool> demoted(kernel.buffers.size());
    for (int buffer = 0; buffer < std::ssize(demoted); ++buffer) {
      if (std::ranges::count(accesses.to(buffer), Op::atomic, &Node::op) == 0) continue;
      demoted[static_cast<std::size_t>(buffer)] =
          is_serial(task) || (!accesses.is_aliased(buffer) &&
                              analysis::changes_are_disjoint(analysis::parallel_loop(graph),
                                                             accesses.to(buffer), invariant));
    }
    if (std::ranges::count(demoted, true) > 0) task.graph = Demoter(kernel, task, demoted).run();
  }
}

}  // namespace taichi_lite::passes
