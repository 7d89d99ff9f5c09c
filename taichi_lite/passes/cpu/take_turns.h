// Lets a loop use lanes although it reads and assigns elements that the data picks, if one value
// picks them all. That is the usual loop over a list of particles, such as those of one material or
// those in each cell. Unless it is over a sparse field, the loop needs a long body:
//
//   Before                              After
//   parallel for I in ids:              parallel for I in ids:
//     p = ids[I]                          p = ids[I]
//     v[p] = f(v[p], x[p])                in_turns(p):
//                                           v[p] = f(v[p], x[p])
//
// Lanes with different values of `p` cannot meet. Those with the same one, which seldom happens,
// run one after another.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void take_turns(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
