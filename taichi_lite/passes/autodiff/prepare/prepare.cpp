#include "taichi_lite/passes/autodiff/prepare/prepare.h"

#include "taichi_lite/passes/autodiff/prepare/complete_iterations.h"
#include "taichi_lite/passes/autodiff/prepare/isolate_shared_variables.h"
#include "taichi_lite/passes/autodiff/prepare/reuse_loads.h"
#include "taichi_lite/passes/autodiff/prepare/stop_gradients.h"
#include "taichi_lite/passes/autodiff/sparse/active_cells.h"
#include "taichi_lite/passes/autodiff/spectra/separate_spectra.h"
#include "taichi_lite/passes/loops/ordered_loops.h"
#include "taichi_lite/passes/normalize/privatize_variables.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/structure_exits.h"

namespace taichi_lite::passes::autodiff {

void expose_values(ir::Kernel& kernel) {
  stop_gradients(kernel);
  structure_exits(kernel);
  privatize_variables(kernel);
  promote_variables_up_to(kernel, largest_variable);
}

void prepare(ir::Kernel& kernel) {
  stop_gradients(kernel);
  structure_exits(kernel);
  privatize_variables(kernel);
  isolate_shared_variables(kernel, largest_variable);
  promote_variables_up_to(kernel, largest_variable);
  reuse_loads(kernel);
  complete_iterations(kernel);
}

void prepare_for_reverse_mode(ir::Kernel& kernel, const Shadows& gradients) {
  // The gradient of a shared element passes from each iteration to the one before it.
  for (const OrderedLoop& loop : find_ordered_loops(kernel, Reductions::ordered))
    kernel.hints[loop.hints].in_order = true;
  prepare(kernel);
  separate_spectra(kernel, gradients, Differentiation::reverse);
  expose_dropped_writes(kernel, gradients);
}

}  // namespace taichi_lite::passes::autodiff
