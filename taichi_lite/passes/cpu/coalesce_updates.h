// Joins additions to neighbouring scalars of a copied target into one `update` with several values,
// so that each lane adds to a cell's components with one vector operation. For `w[k] += (a, b)`:
//
//   Before                                        After
//   update.add.copied(w_pointer, 2 * k, +0, a)    update.add.copied(w_pointer, 2 * k, +0, a, b)
//   update.add.copied(w_pointer, 2 * k, +1, b)
//
// The length of a run is a power of two, so a 3-vector takes two updates.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void coalesce_updates(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
