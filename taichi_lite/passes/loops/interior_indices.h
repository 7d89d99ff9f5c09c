// Builds the bounds of the part of a row in which border tests have a known outcome.
#pragma once

#include <functional>

#include "taichi_lite/analysis/interior.h"
#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// Shrinks `row` to the interior; it may end before it begins. Its bounds are i64, and count from
// the index `origin`. `recompute` gives the builder's value for one that `interior` names.
ir::Bounds interior_indices(ir::GraphBuilder& builder, const analysis::Interior& interior,
                            ir::Bounds row, ir::Value origin,
                            const std::function<ir::Value(ir::Value)>& recompute);

}  // namespace taichi_lite::passes
