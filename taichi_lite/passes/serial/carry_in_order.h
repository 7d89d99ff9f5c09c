// Does for a parallel loop that runs in order what `carry_stored_values` does for serial ones. It
// has to wait until `schedule_ranges` has made a serial loop of it.
//
//   Before                              After
//   for i in range(begin, end):         last = y[begin - 1] if begin < end else 0
//       y[i] = a * y[i - 1]             for i in range(begin, end):
//                                           last = a * last
//                                           y[i] = last
#pragma once

#include "taichi_lite/passes/serial/carry_stored_values.h"

namespace taichi_lite::passes {

inline void carry_in_order(ir::Kernel& kernel, Variant variant) {
  for (ir::Task& task : kernel.tasks) {
    if (task.in_order && task.lanes == 1) carry_in_task(kernel, task, variant);
  }
}

}  // namespace taichi_lite::passes
