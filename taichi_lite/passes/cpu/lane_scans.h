// Arithmetic that runs along the lanes of a vector.
#pragma once

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

struct PrefixSums {
  ir::Value before;  // for each lane, the sum over the active lanes before it
  ir::Value total;   // uniform
};

// Of integers, which may be uniform.
PrefixSums prefix_sums(ir::GraphBuilder& builder, int lanes, ir::Value addends, ir::Value mask);

// The active lanes whose key equals that of the active lane just before them.
ir::Value repeats_key(ir::GraphBuilder& builder, ir::Value keys, ir::Value mask);

// Combines each lane's value with those of the earlier lanes of its run. A run is one lane and all
// that follow it and are in `repeats`.
ir::Value reduce_runs(ir::GraphBuilder& builder, int lanes, ir::AtomicOp op, ir::Value values,
                      ir::Value repeats);

// The `pack_lanes` op, for a value of any type.
ir::Value pack_active(ir::GraphBuilder& builder, ir::Value value, ir::Value mask);

}  // namespace taichi_lite::passes
