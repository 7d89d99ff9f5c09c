// Builds the test of whether indices name an element of a buffer.
#pragma once

#include <span>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// As an i64. It is a constant for a field, and for a short row that the variant knows.
ir::Value extent_of(ir::GraphBuilder& builder, const ir::Kernel& kernel, const ir::Buffer& buffer,
                    int axis, Variant variant = {});

ir::Value are_valid_indices(ir::GraphBuilder& builder, const ir::Kernel& kernel,
                            const ir::Buffer& buffer, std::span<const ir::Value> indices);

}  // namespace taichi_lite::passes
