#include "taichi_lite/passes/pipeline.h"

#include <memory>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/verifier.h"
#include "taichi_lite/passes/atomics/demote_atomics.h"
#include "taichi_lite/passes/atomics/fence_atomics.h"
#include "taichi_lite/passes/atomics/group_pools.h"
#include "taichi_lite/passes/atomics/privatize_atomics.h"
#include "taichi_lite/passes/atomics/protect_updates.h"
#include "taichi_lite/passes/atomics/sink_short_rows.h"
#include "taichi_lite/passes/cpu/accumulate_in_loops.h"
#include "taichi_lite/passes/cpu/choose_lanes.h"
#include "taichi_lite/passes/cpu/coalesce_updates.h"
#include "taichi_lite/passes/cpu/count_hardware_atomics.h"
#include "taichi_lite/passes/cpu/delay_placements.h"
#include "taichi_lite/passes/cpu/expand_atomics.h"
#include "taichi_lite/passes/cpu/follow_blocks.h"
#include "taichi_lite/passes/cpu/join_channels.h"
#include "taichi_lite/passes/cpu/join_rows.h"
#include "taichi_lite/passes/cpu/mask_lanes.h"
#include "taichi_lite/passes/cpu/prefetch_streams.h"
#include "taichi_lite/passes/cpu/schedule_ranges.h"
#include "taichi_lite/passes/cpu/stream_outputs.h"
#include "taichi_lite/passes/cpu/take_turns.h"
#include "taichi_lite/passes/gpu/expand_gpu_atomics.h"
#include "taichi_lite/passes/gpu/group_iterations.h"
#include "taichi_lite/passes/gpu/schedule_grid.h"
#include "taichi_lite/passes/gpu/size_call_stack.h"
#include "taichi_lite/passes/gpu/widen_accesses.h"
#include "taichi_lite/passes/integers/narrow_integers.h"
#include "taichi_lite/passes/integers/simplify_division.h"
#include "taichi_lite/passes/loops/arrange_axes.h"
#include "taichi_lite/passes/loops/centre_windows.h"
#include "taichi_lite/passes/loops/collapse_nests.h"
#include "taichi_lite/passes/loops/count_upward.h"
#include "taichi_lite/passes/loops/keep_order.h"
#include "taichi_lite/passes/loops/unroll_indexing_loops.h"
#include "taichi_lite/passes/loops/unroll_windows.h"
#include "taichi_lite/passes/math/add_routines.h"
#include "taichi_lite/passes/math/estimate_quotients.h"
#include "taichi_lite/passes/math/expand_halves.h"
#include "taichi_lite/passes/math/expand_math.h"
#include "taichi_lite/passes/math/limit_fast_math.h"
#include "taichi_lite/passes/math/use_reciprocals.h"
#include "taichi_lite/passes/memory/coalesce_accesses.h"
#include "taichi_lite/passes/memory/lower_layout.h"
#include "taichi_lite/passes/nests/block_columns.h"
#include "taichi_lite/passes/nests/block_rows.h"
#include "taichi_lite/passes/nests/block_trips.h"
#include "taichi_lite/passes/nests/chain_updates.h"
#include "taichi_lite/passes/nests/join_trips.h"
#include "taichi_lite/passes/nests/keep_in_registers.h"
#include "taichi_lite/passes/nests/mark_independent_loops.h"
#include "taichi_lite/passes/nests/share_trips.h"
#include "taichi_lite/passes/nests/sink_axes.h"
#include "taichi_lite/passes/normalize/check_bounds.h"
#include "taichi_lite/passes/normalize/drop_hints.h"
#include "taichi_lite/passes/normalize/fix_short_rows.h"
#include "taichi_lite/passes/normalize/merge_equal_branches.h"
#include "taichi_lite/passes/normalize/privatize_variables.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/split_tasks.h"
#include "taichi_lite/passes/normalize/structure_exits.h"
#include "taichi_lite/passes/quant/lower_quantized.h"
#include "taichi_lite/passes/serial/carry_in_order.h"
#include "taichi_lite/passes/serial/carry_stored_values.h"
#include "taichi_lite/passes/serial/free_serial_loops.h"
#include "taichi_lite/passes/serial/shorten_recurrences.h"
#include "taichi_lite/passes/serial/vectorize_serial_loops.h"
#include "taichi_lite/passes/serial/widen_offsets.h"
#include "taichi_lite/passes/simt/arrange_threads.h"
#include "taichi_lite/passes/simt/check_barriers.h"
#include "taichi_lite/passes/simt/choose_block_lanes.h"
#include "taichi_lite/passes/simt/clear_shared_arrays.h"
#include "taichi_lite/passes/simt/converge_threads.h"
#include "taichi_lite/passes/simt/cut_at_barriers.h"
#include "taichi_lite/passes/simt/find_cooperation.h"
#include "taichi_lite/passes/simt/form_blocks.h"
#include "taichi_lite/passes/simt/hide_cooperation.h"
#include "taichi_lite/passes/simt/jam_phases.h"
#include "taichi_lite/passes/sparse/lower_sparse.h"

// Gives a pass's name and its function, so that the two cannot differ.
#define NAMED(pass) #pass, pass

namespace taichi_lite::passes {
namespace {

Pass on_kernel(std::string_view name, auto function, Condition condition, auto... arguments) {
  return {name, condition, [=](ir::Kernel& kernel) { function(kernel, arguments...); }};
}

// Such a pass may fold away all that a parallel loop does. Later ones expect to find the loop in
// every parallel task, so the tasks that have lost theirs are dropped.
Pass on_loops(std::string_view name, auto function, Condition condition, auto... arguments) {
  return {name, condition, [=](ir::Kernel& kernel) {
            function(kernel, arguments...);
            std::erase_if(kernel.tasks, [](const ir::Task& task) {
              return task.parallel && !analysis::has_parallel_loop(*task.graph);
            });
          }};
}

// For a pass that takes a loop's iterations to be independent, which those of a block are not.
Pass unless_cooperative(Pass pass) {
  return {pass.name, pass.condition,
          [apply = std::move(pass.apply)](ir::Kernel& kernel) { hide_cooperation(kernel, apply); }};
}

Pass on_free_loops(auto... arguments) { return unless_cooperative(on_loops(arguments...)); }

std::vector<std::shared_ptr<const ir::Graph>> graphs_of(const ir::Kernel& kernel) {
  std::vector<std::shared_ptr<const ir::Graph>> graphs;
  for (const ir::Task& task : kernel.tasks) graphs.insert(graphs.end(), {task.graph, task.setup});
  return graphs;
}

}  // namespace

std::vector<Pass> pipeline(const ir::Kernel& traced, Variant variant, const CompileOptions& options,
                           const Target& target) {
  const Condition always{true, ""};
  const Condition cpu{!target.is_gpu, "on the CPU"};
  const Condition vectors{!target.is_gpu && options.lanes != 1, "on the CPU, unless cpu_lanes=1"};
  const Condition gpu{target.is_gpu, "on a GPU"};
  const Condition estimates{target.is_gpu && uses_fast_math(traced), "on a GPU, with fast_math"};
  const Condition debug{options.check_bounds, "with debug=True or check_out_of_bound=True"};
  const Condition concurrent{
      traced.iterations == ir::Iterations::unordered ||
          (traced.iterations == ir::Iterations::in_order && target.is_gpu),
      "where iterations may race, which they cannot with cpu_max_num_threads=1 on the CPU"};
  return {
      // From the frontend's form to tasks in SSA.
      on_kernel(NAMED(drop_hints), always),
      on_kernel(NAMED(fix_short_rows), always, variant),
      on_kernel(NAMED(check_bounds), debug),
      on_kernel(NAMED(structure_exits), always),
      on_kernel(NAMED(privatize_variables), always),
      on_kernel(NAMED(unroll_indexing_loops), always),
      on_kernel(NAMED(promote_variables), always),
      on_kernel(NAMED(free_serial_loops), vectors, variant),
      on_kernel(NAMED(split_tasks), always),
      on_kernel(NAMED(find_cooperation), always),

      // What iterations share, and the order in which they run.
      on_loops(NAMED(protect_updates), concurrent, variant, Reductions::atomic),
      on_free_loops(NAMED(keep_order), always, variant, target),
      on_loops(NAMED(count_upward), cpu),
      on_free_loops(NAMED(centre_windows), cpu),
      on_loops(NAMED(unroll_windows), cpu),
      on_loops(NAMED(lower_quantized), always),
      on_free_loops(NAMED(collapse_nests), always, variant),
      on_free_loops(NAMED(group_pools), cpu),
      on_free_loops(NAMED(sink_axes), cpu, variant),
      on_free_loops(NAMED(sink_short_rows), cpu, variant),
      on_loops(NAMED(demote_atomics), always, variant),
      on_free_loops(NAMED(keep_in_registers), always, variant),
      on_loops(NAMED(limit_fast_math), always, variant, target),
      on_loops(NAMED(estimate_quotients), estimates, variant),
      on_loops(NAMED(fence_atomics), always, variant),
      on_loops(NAMED(privatize_atomics), always, variant, target),
      on_free_loops(NAMED(arrange_axes), always, target),
      on_free_loops(NAMED(join_rows), cpu, variant),
      on_free_loops(NAMED(join_channels), cpu, variant),
      on_free_loops(NAMED(follow_blocks), cpu, variant, target),
      on_free_loops(NAMED(take_turns), cpu, variant),
      on_free_loops(NAMED(block_rows), cpu, variant, target),
      on_free_loops(NAMED(block_columns), cpu, variant, target),
      on_free_loops(NAMED(block_trips), cpu, variant, target),
      on_free_loops(NAMED(mark_independent_loops), cpu, variant),
      on_free_loops(NAMED(chain_updates), cpu, variant),

      // From indices to addresses.
      on_loops(NAMED(lower_sparse), always, target),
      on_loops(NAMED(check_barriers), debug),
      on_loops(NAMED(form_blocks), always, target),
      on_kernel(NAMED(choose_block_lanes), cpu, options.lanes, target),
      on_loops(NAMED(arrange_threads), cpu, options.lanes, target),
      on_loops(NAMED(clear_shared_arrays), always),
      on_loops(NAMED(converge_threads), always, variant, target),
      on_loops(NAMED(cut_at_barriers), cpu, variant),
      on_loops(NAMED(jam_phases), cpu, variant, target),
      on_loops(NAMED(lower_layout), always, variant),
      on_loops(NAMED(coalesce_accesses), cpu, variant, target),
      on_loops(NAMED(coalesce_updates), cpu),
      on_free_loops(NAMED(carry_stored_values), cpu, variant),
      on_loops(NAMED(merge_equal_branches), always),
      on_loops(NAMED(simplify_division), always),
      on_loops(NAMED(narrow_integers), cpu),

      // From parallel loops to the loops that one thread runs.
      on_kernel(NAMED(choose_lanes), cpu, options.lanes, variant, target),
      on_free_loops(NAMED(join_trips), cpu, variant),
      on_free_loops(NAMED(share_trips), cpu),
      on_free_loops(NAMED(stream_outputs), cpu, variant),
      on_kernel(NAMED(count_hardware_atomics), cpu),
      on_kernel(NAMED(schedule_ranges), cpu, target),
      unless_cooperative(on_kernel(NAMED(accumulate_in_loops), cpu, variant)),
      unless_cooperative(on_kernel(NAMED(delay_placements), cpu, variant)),
      on_kernel(NAMED(group_iterations), gpu, variant),
      on_kernel(NAMED(widen_accesses), gpu, variant, target),
      on_kernel(NAMED(schedule_grid), gpu, variant),
      on_kernel(NAMED(size_call_stack), gpu, options.cuda_stack_limit),

      // Down to what the target has instructions for.
      on_kernel(NAMED(expand_math), always, target, estimates.holds),
      unless_cooperative(on_kernel(NAMED(vectorize_serial_loops), vectors, variant, target)),
      unless_cooperative(on_kernel(NAMED(carry_in_order), cpu, variant)),
      on_kernel(NAMED(shorten_recurrences), cpu),
      on_kernel(NAMED(widen_offsets), always),
      on_kernel(NAMED(mask_lanes), cpu, variant, target),
      on_kernel(NAMED(prefetch_streams), cpu),
      on_kernel(NAMED(expand_atomics), cpu),
      on_kernel(NAMED(expand_gpu_atomics), gpu),
      on_kernel(NAMED(use_reciprocals), cpu, target),
      on_kernel(NAMED(expand_halves), always, target),
      on_kernel(NAMED(add_routines), always, target, estimates.holds),
  };
}

ir::Kernel run(ir::Kernel kernel, std::span<const Pass> passes) {
  ir::verify(kernel);
  for (const Pass& pass : passes) {
    if (!pass.condition.holds) continue;
    const auto before = graphs_of(kernel);
    pass.apply(kernel);
    // Most passes leave most kernels alone.
    if (graphs_of(kernel) != before || &pass == &passes.back()) ir::verify(kernel);
  }
  return kernel;
}

ir::Kernel lower(const ir::Kernel& traced, Variant variant, const CompileOptions& options,
                 const Target& target) {
  return run(traced, pipeline(traced, variant, options, target));
}

}  // namespace taichi_lite::passes
