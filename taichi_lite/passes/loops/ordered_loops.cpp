#include "taichi_lite/passes/loops/ordered_loops.h"

#include <algorithm>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/normalize/drop_hints.h"
#include "taichi_lite/passes/normalize/privatize_variables.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/split_tasks.h"
#include "taichi_lite/passes/normalize/structure_exits.h"

namespace taichi_lite::passes {
namespace {

// Whether an inner loop uses an atomic's result, other than to count with it.
bool takes_locks(const ir::Region& body) {
  return std::ranges::any_of(analysis::awaited_atomics(body), [](ir::Value atomic) {
    return atomic->atomic != ir::AtomicOp::add || atomic->operands.back()->integer() == 0;
  });
}

}  // namespace

std::vector<OrderedLoop> find_ordered_loops(ir::Kernel traced, Reductions reductions) {
  if (traced.hints.empty()) return {};
  drop_hints(traced);
  structure_exits(traced);
  privatize_variables(traced);
  promote_variables(traced);
  split_tasks(traced);
  protect_updates(traced, {}, reductions);
  std::vector<OrderedLoop> loops;
  for (const ir::Task& task : traced.tasks) {
    if (!task.ordered_by) continue;
    const ir::Node& loop = analysis::parallel_loop(*task.graph);
    loops.push_back({loop.target, task.ordered_by->location,
                     traced.buffer(task.ordered_by->buffer).name, takes_locks(loop.regions[0])});
  }
  return loops;
}

}  // namespace taichi_lite::passes
