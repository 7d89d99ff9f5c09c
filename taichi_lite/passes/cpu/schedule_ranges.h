// Replaces each `parallel` node with serial loops over one range of its iterations, a vector of
// lanes at a time, and gives the task the set-up that sizes the whole range. The thread pool then
// calls the task with each `range_begin` and `range_end`. For a short body on 16 lanes:
//
//   Before                              After
//   parallel for i in range(n):         setup: max(n, 0) iterations, split at multiples of 16
//       body(i)                         at = range_begin
//                                       while at <= range_end - 16:
//                                           body(at + lane_index)
//                                           at += 16
//                                       if at < range_end:
//                                           if lane_index < range_end - at:
//                                               body(at + lane_index)
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void schedule_ranges(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
