#include "taichi_lite/passes/pipeline.h"

#include <vector>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/verifier.h"
#include "taichi_lite/passes/atomics/demote_atomics.h"
#include "taichi_lite/passes/atomics/fence_atomics.h"
#include "taichi_lite/passes/atomics/privatize_atomics.h"
#include "taichi_lite/passes/atomics/protect_updates.h"
#include "taichi_lite/passes/cpu/choose_lanes.h"
#include "taichi_lite/passes/cpu/coalesce_updates.h"
#include "taichi_lite/passes/cpu/expand_atomics.h"
#include "taichi_lite/passes/cpu/join_rows.h"
#include "taichi_lite/passes/cpu/mask_lanes.h"
#include "taichi_lite/passes/cpu/schedule_ranges.h"
#include "taichi_lite/passes/cpu/stream_outputs.h"
#include "taichi_lite/passes/gpu/expand_gpu_atomics.h"
#include "taichi_lite/passes/gpu/schedule_grid.h"
#include "taichi_lite/passes/loops/arrange_axes.h"
#include "taichi_lite/passes/loops/collapse_nests.h"
#include "taichi_lite/passes/loops/keep_order.h"
#include "taichi_lite/passes/math/expand_halves.h"
#include "taichi_lite/passes/math/expand_math.h"
#include "taichi_lite/passes/math/limit_fast_math.h"
#include "taichi_lite/passes/memory/coalesce_accesses.h"
#include "taichi_lite/passes/memory/lower_layout.h"
#include "taichi_lite/passes/normalize/check_bounds.h"
#include "taichi_lite/passes/normalize/drop_hints.h"
#include "taichi_lite/passes/normalize/privatize_variables.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/split_tasks.h"
#include "taichi_lite/passes/normalize/structure_exits.h"

namespace taichi_lite::passes {
ir::Kernel lower(ir::Kernel kernel, Variant variant, const CompileOptions& options,
                 const Target& target) {
  const auto run = [&](auto pass, const auto&... arguments) {
    pass(kernel, arguments...);
    ir::verify(kernel);
  };
  // Any pass may fold away all that a parallel loop does, and later ones expect to find the loop.
  const auto run_on_loops = [&](auto pass, const auto&... arguments) {
    run(pass, arguments...);
    std::erase_if(kernel.tasks, [](const ir::Task& task) {
      return task.parallel && !analysis::has_parallel_loop(*task.graph);
    });
  };
  ir::verify(kernel);
  run(drop_hints);
  if (options.check_bounds) run(check_bounds);
  run(structure_exits);
  run(privatize_variables);
  run(promote_variables);
  run(split_tasks);
  if (kernel.iterations == ir::Iterations::unordered ||
      (kernel.iterations == ir::Iterations::in_order && target.is_gpu)) {
    run_on_loops(protect_updates, variant, Reductions::atomic);
  }
  run_on_loops(keep_order, variant, target);
  run_on_loops(collapse_nests, variant);
  run_on_loops(demote_atomics, variant);
  run_on_loops(limit_fast_math, variant);
  run_on_loops(fence_atomics, variant);
  run_on_loops(privatize_atomics, variant, target);
  run_on_loops(arrange_axes, target);
  if (!target.is_gpu) run_on_loops(join_rows, variant);
  run_on_loops(lower_layout, variant);
  run_on_loops(coalesce_accesses, variant);
  if (target.is_gpu) {
    run(schedule_grid);
    run(expand_math, target.fused);
    run(expand_gpu_atomics);
  } else {
    run_on_loops(coalesce_updates);
    run(choose_lanes, options.lanes, target);
    run_on_loops(stream_outputs, variant);
    run(schedule_ranges);
    run(expand_math, target.fused);
    run(mask_lanes, variant, target);
    run(expand_atomics);
  }
  run(expand_halves, target);
  return kernel;
}

}  // namespace taichi_lite::passes
