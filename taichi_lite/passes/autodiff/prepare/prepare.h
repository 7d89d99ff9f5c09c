// Takes a traced kernel to the form that `build_backward_pass` reads. It still does the same, but
// its variables are values, an element is loaded once, and its loops exit between iterations.
//
//   Before                              After
//   t = x[0]                            loaded = x[0]
//   if t < 0: t = -t                    t = select(loaded < 0, -loaded, loaded)
//   y[0] = t * x[0]                     y[0] = t * loaded
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Larger variables with run-time indices stay in memory, and the backward pass cannot use them.
inline constexpr int largest_variable = 1024;

// Only turns variables into values, so that these can be followed. `prepare` may still come after.
void expose_values(ir::Kernel& kernel);

void prepare(ir::Kernel& kernel);
// It also orders the loops whose iterations plainly depend on one another, and separates spectra.
void prepare_for_reverse_mode(ir::Kernel& kernel, const Shadows& gradients);

}  // namespace taichi_lite::passes::autodiff
