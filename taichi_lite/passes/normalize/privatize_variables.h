// Gives each iteration its own copy of an outer variable that it assigns before it reads it, so
// that the iterations do not race on it.
//
//   Before                              After
//   t = 0.0                             t = 0.0
//   parallel for i in range(n):         parallel for i in range(n):
//       t = x[i] + 1                        own = x[i] + 1
//       y[i] = 2 * t                        y[i] = 2 * own
//   return t                                if i == n - 1: t = own  # only if t is read later
//                                       return t
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// It follows `structure_exits`.
void privatize_variables(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
