// Looks ahead at which of a traced kernel's parallel loops will have to run in order.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/passes/atomics/protect_updates.h"

namespace taichi_lite::passes {

struct OrderedLoop {
  int hints = 0;             // the loop's place in `Kernel::hints`
  int location = 0;          // of the change that needs the order
  std::string shared;        // the variable, field or array that it changes
  bool takes_locks = false;  // then its author has provided for the sharing
};

std::vector<OrderedLoop> find_ordered_loops(ir::Kernel traced, Reductions reductions);

}  // namespace taichi_lite::passes
