// An inactive cell is a constant zero. So a read of one has no gradient, and neither has a write
// that is dropped there. A shadow that shares its field's cells gets that for nothing.
#pragma once

#include "taichi_lite/ir/element.h"
#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Whether the two buffers are active at the same indices, as two dense ones are.
bool share_cells(const ir::Kernel& kernel, int first, int second);

// Builds the test. It is true for a buffer that is not sparse.
ir::Value is_active(ir::Kernel& kernel, const ir::Element& element);

// Makes a branch of each write that may be dropped, in a kernel that may activate its cell later.
// That cell then has a gradient, which is not the write's:
//
//   Before                              After
//   ti.no_activate(block)               y[i] += -0.0  # activates as the write would
//   y[i] += x[i]                        if is_active(block, i): y[i] += x[i]
void expose_dropped_writes(ir::Kernel& prepared, const Shadows& gradients);

// Whether the backward pass of a struct-for over a sparse field has to take the cells in the
// opposite order, which no walk of a tree does.
bool needs_opposite_order(const ir::Kernel& prepared, const ir::Node& loop,
                          const Shadows& gradients);

}  // namespace taichi_lite::passes::autodiff
