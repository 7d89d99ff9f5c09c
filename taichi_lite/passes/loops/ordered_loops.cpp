#include "taichi_lite/passes/loops/ordered_loops.h"

#include <algorithm>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/pipeline.h"

namespace taichi_lite::passes {
namespace {

// Whether an inner loop uses an atomic's result, other than to count with it.
bool takes_locks(const ir::Region& body) {
  return std::ranges::any_of(analysis::awaited_atomics(body), [](ir::Value atomic) {
    return atomic->atomic != ir::AtomicOp::add ||
           ir::LogicalAccess(*atomic).value()->integer() == 0;
  });
}

}  // namespace

std::vector<OrderedLoop> find_ordered_loops(ir::Kernel traced, Reductions reductions) {
  if (traced.hints.empty()) return {};
  // The pipeline's own `protect_updates` has one way with reductions, and does not always run. With
  // one lane, no serial loop becomes a parallel one.
  CompileOptions options;
  options.lanes = 1;
  for (const Pass& pass : pipeline(traced, {}, options, {})) {
    if (pass.name == "protect_updates") break;
    if (pass.condition.holds) pass.apply(traced);
  }
  protect_updates(traced, {}, reductions);
  std::vector<OrderedLoop> loops;
  for (const ir::Task& task : traced.tasks) {
    if (!task.ordered_by) continue;
    const ir::Node& loop = analysis::parallel_loop(*task.graph);
    loops.push_back({loop.hints(), task.ordered_by->location,
                     traced.buffer(task.ordered_by->buffer).name, takes_locks(loop.regions[0])});
  }
  return loops;
}

}  // namespace taichi_lite::passes
