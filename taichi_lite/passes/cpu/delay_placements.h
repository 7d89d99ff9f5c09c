// Puts off the stores whose place comes from one of many counters, as in a counting sort or a cell
// list. Such a store's address is known late, and the next read of a counter has to wait for it,
// since the processor cannot tell that the two differ. Its line is seldom in the cache, either.
//
//   Before                                   After
//   for i in range(n):                       for i in range(n):
//       slot = atomic_add(count[c[i]], 1)        slot = atomic_add(count[c[i]], 1)
//       cells[c[i], slot] = i                    prefetch(cells[c[i], slot])
//                                                if queue is full: store its oldest entry
//                                                queue.append(cells[c[i], slot], i)
//                                            store the rest of the queue
//
// The stores keep their order, and nothing else in the task touches their array. The pass runs
// after `schedule_ranges`, on tasks with one lane.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void delay_placements(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
