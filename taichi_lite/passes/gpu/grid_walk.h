// The loop in which one GPU thread visits every `stride`-th index of a box.
//
// Dividing a position by an extent that is only known at run time takes about 20 instructions. So
// the start and the stride are divided once, and each trip adds one to the other with a carry:
//
//   i, j = divmod(start, m)
//   di, dj = divmod(stride, m)
//   while i < n:
//       body(i, j)
//       i, j = (i + di + 1, j + dj - m) if j + dj >= m else (i + di, j + dj)
//
// Each index then keeps its own width, however many iterations the box has.
#pragma once

#include <functional>
#include <span>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// The i64 number of indices in the box.
ir::Value count_indices(ir::GraphBuilder& builder, std::span<const ir::Bounds> box);

// The indices at a u32 position that is less than that number.
ir::Values indices_at(ir::GraphBuilder& builder, std::span<const ir::Bounds> box,
                      ir::Value position);

// `start` and `stride` are u32, and below 2^31. The last axis changes fastest.
void walk_grid(ir::GraphBuilder& builder, std::span<const ir::Bounds> box, ir::Value start,
               ir::Value stride, const std::function<void(const ir::Values& indices)>& body);

}  // namespace taichi_lite::passes
