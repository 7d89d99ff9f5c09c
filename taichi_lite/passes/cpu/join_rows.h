#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Runs an elementwise loop over contiguous arrays as one long row, whenever their shapes turn out
// to be the loop's. Arrays of shape (n, 3) then fill every lane. Only the bounds change: the last
// index runs on past its axis, which in such an array reaches the next row.
void join_rows(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
