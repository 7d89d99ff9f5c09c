// Runs an elementwise loop over contiguous arrays as one long row, whenever their shapes turn out
// to be the loop's. Arrays of shape (n, 3) then fill every lane. Only the bounds change: the last
// index runs on past its axis, which in such an array reaches the next row.
//
//   Before                                 After
//   n, m = a.shape                         n, m = a.shape
//                                          if a.shape == c.shape == (n, m):
//                                              n, m = 1, n * m
//   parallel for i, j in ndrange(n, m):    parallel for i, j in ndrange(n, m):
//       c[i, j] = 2 * a[i, j]                  c[i, j] = 2 * a[i, j]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Runs an elementwise loop over contiguous arrays as one long row, whenever their shapes turn out
// to be the loop's. Arrays of shape (n, 3) then fill every lane. Only the bounds change: the last
// index runs on past its axis, which in such an array reaches the next row.
void join_rows(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
