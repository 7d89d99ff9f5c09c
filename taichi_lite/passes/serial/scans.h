// Solves a recurrence on integers for all the lanes of a vector at once, as a parallel prefix does.
// Sums, running extremes and the rows of tables such as that of edit distance have the form
//
//   x = op(x + shift, term) if continues else term
//
// where nothing but `x` depends on the iteration before. Two such steps make another.
#pragma once

#include <optional>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

struct Scan {
  ir::Op op = ir::Op::add;  // or min, max, or a bitwise one
  ir::Value continues = nullptr;
  ir::Value shift = nullptr;  // zero unless the op is min or max
  ir::Value term = nullptr;
};

// Whether arithmetic leads from the input to the value.
bool depends_on(ir::Value value, ir::Value input);

// Brings `next`, which is arithmetic on `x`, into that form. The two may differ where a sum wraps.
std::optional<Scan> find_scan(ir::GraphBuilder& builder, ir::Value x, ir::Value next);

// Gives what `x` is after the step of each lane, if it is the scalar `first` before that of lane 0.
ir::Value solve_scan(ir::GraphBuilder& builder, Scan scan, ir::Value first, ir::Value lane,
                     int lanes);

}  // namespace taichi_lite::passes
