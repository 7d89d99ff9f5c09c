// Marks the counted loops inside a parallel loop whose iterations may access memory in step, as
// lanes do. No iteration of such a loop touches an element that an earlier one has changed. It has
// to come before `lower_layout`, since indices tell more than offsets.
//
//   Before                              After
//   for j in range(n):                  for j in range(n):  # independent
//       a[i, j] -= f * a[k, j]              a[i, j] -= f * a[k, j]
//   for j in range(n - 1):              for j in range(n - 1):  # independent
//       a[i, j] += a[i, j + 1]              a[i, j] += a[i, j + 1]
//   for j in range(1, n):               for j in range(1, n):
//       a[i, j] += a[i, j - 1]              a[i, j] += a[i, j - 1]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void mark_independent_loops(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
