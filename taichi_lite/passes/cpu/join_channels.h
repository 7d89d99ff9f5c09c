// Gives the lanes to the scalars of a row of pixels, where every channel gets the same computation.
// Interleaved channels then load and store as they lie, with no shuffles. The channel's index runs
// on past its pixel, which reaches the next one.
//
//   Before                                       After
//   parallel for i, j in ndrange(h, w):          parallel for i, k in ndrange(h, 3 * (w - 1)):
//       left = max(j - 1, 0)                         o[i, 1][k] = a[i, 1][k] - a[i, 0][k]
//       o[i, j][0] = a[i, j][0] - a[i, left][0]
//       o[i, j][1] = a[i, j][1] - a[i, left][1]  parallel for i, j in ndrange(h, 1):
//       o[i, j][2] = a[i, j][2] - a[i, left][2]      (as before)
//
// A second loop takes the pixels at the borders, and all of them if the last axis of an array turns
// out to have another length.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void join_channels(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
