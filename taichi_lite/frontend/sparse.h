// What a kernel can ask of a sparse tree, besides reading and writing its fields.
#pragma once

#include <span>

#include "taichi_lite/frontend/tensor.h"
#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// A node's indices count from 0, whatever the offsets of the fields below it, and a vector among
// them stands for its entries. Those of a list leave out its own axis.

// For a pointer or bitmasked node. Gives an i32, as Taichi does.
Tensor is_active(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices);
// Activates the cell and those above it. For a list, that is the cell which holds it.
void activate(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices);
// Deactivates the cell and those below it, or empties the list. A dense node's cells stay as they
// are.
void deactivate(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices);

Tensor length(Tracer& tracer, ir::TreeNode list, std::span<const Tensor> indices);

// One scalar of the cell that is appended.
struct AppendedScalar {
  int buffer;  // a field that is placed in the list
  int component;
  Tensor value;
};

// Gives the new cell's index. A full list drops the value and gives its length, or stops the kernel
// in debug mode.
Tensor append(Tracer& tracer, ir::TreeNode list, std::span<const Tensor> indices,
              std::span<const AppendedScalar> scalars);

}  // namespace taichi_lite::frontend
