#include "taichi_lite/passes/loops/keep_order.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/memory_order.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Whether they are atomics that leave the same bits in any order.
bool commute(const Values& accesses) {
  return analysis::is_one_reduction(accesses) && !analysis::rounds_by_order(*accesses[0]);
}

bool iterations_may_interact(const Kernel& kernel, const Graph& graph, Variant variant) {
  const Node& loop = analysis::parallel_loop(graph);
  if (analysis::sends_messages(loop.regions[0]) || analysis::has_tree_ops(loop.regions[0]))
    return true;
  const analysis::Accesses accesses(kernel, loop.regions[0], variant);
  const NodeMap<bool> invariant = analysis::invariant_values(graph);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const Values& all = accesses.to(buffer);
    if (all.empty() || accesses.is_read_only(buffer)) continue;
    if (kernel.buffer(buffer).kind == Buffer::Kind::local) continue;
    if (accesses.is_aliased(buffer)) return true;
    if (commute(all)) continue;
    for (std::size_t axis = 0; axis < loop.regions[0].arguments.size(); ++axis) {
      if (!analysis::axis_separates(loop, axis, all, invariant)) return true;
    }
  }
  return false;
}

// Mirrors the indices of the axes that count down, since a range of iterations always counts up.
class AxisMirrorer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) {
      copy(node);
      return;
    }
    GraphBuilder& b = builder();
    const Region& body = node.regions[0];
    const std::vector<Bounds> bounds = mapped_bounds(node);
    b.open_region();
    for (std::size_t axis = 0; axis < body.arguments.size(); ++axis) {
      Value index = b.add_region_argument(body.arguments[axis]->type);
      if (Parallel(node).counts_down(axis)) {
        const Value last = b.binary(Op::sub, bounds[axis].end, b.integer(index->dtype(), 1));
        index = b.binary(Op::sub, b.binary(Op::add, bounds[axis].begin, last), index);
      }
      replace(body.arguments[axis], index);
    }
    rewrite_body(body);
    b.set_location(node.location);
    // The loop's index no longer names the cell that its iteration works on.
    b.parallel(bounds, b.close_region(), {.subject = node.subject, .domain = plain_box});
  }
};

}  // namespace

void keep_order(Kernel& kernel, Variant variant, const Target& target) {
  const bool one_thread = kernel.iterations == Iterations::in_order && !target.is_gpu;
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    task.in_order = task.in_order || task.hints.in_order ||
                    (one_thread && iterations_may_interact(kernel, *task.graph, variant));
    if (task.in_order || one_thread) task.hints.max_threads = 1;
    if (task.in_order) follow_memory_order(kernel, task, variant);
    if (task.in_order && analysis::parallel_loop(*task.graph).immediate != 0)
      task.graph = AxisMirrorer(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
