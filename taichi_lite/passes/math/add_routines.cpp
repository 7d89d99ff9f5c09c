#include "taichi_lite/passes/math/add_routines.h"

#include <set>
#include <tuple>
#include <utility>

#include "taichi_lite/passes/cpu/mask_lanes.h"
#include "taichi_lite/passes/math/expand_math.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A routine takes no mask. Every formula ends, whatever an inactive lane holds.
Routine build_routine(Op op, DType dtype, int lanes, const Target& target, bool estimates) {
  Kernel alone;
  Task& task = alone.tasks.emplace_back();
  task.graph = math_formula(op, Type::of(dtype, lanes > 1), target, estimates);
  task.lanes = lanes;
  mask_lanes(alone, {}, target);
  return {op, dtype, lanes, std::move(task.graph)};
}

}  // namespace

void add_routines(Kernel& kernel, const Target& target, bool estimates) {
  std::set<std::tuple<Op, DType, int>> called;
  for (Task& task : kernel.tasks) {
    int calls = 0;
    for (const Graph* graph : {task.graph.get(), task.setup.get()}) {
      if (graph == nullptr) continue;
      walk(graph->root, [&](const Node& node) {
        if (!is_math_function(node)) return;
        called.emplace(node.op, node.dtype(), node.type.varying ? task.lanes : 1);
        ++calls;
      });
    }
    if (calls > 0) {
      task.remarks.push_back(
          {task.location, concatenate("too long to hold all its math functions, so it calls ",
                                      calls, " of them")});
    }
  }
  for (const auto& [op, dtype, lanes] : called)
    kernel.routines.push_back(build_routine(op, dtype, lanes, target, estimates));
}

}  // namespace taichi_lite::passes
