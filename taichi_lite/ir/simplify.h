// The identities that the GraphBuilder applies. Each gives the same value for every input.
#pragma once

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::ir {

// A simpler value that equals the arithmetic op, or null.
Value simplify(GraphBuilder& builder, Op op, DType type, const Values& operands);

}  // namespace taichi_lite::ir
