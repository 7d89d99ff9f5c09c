// Makes plain code right where iterations meet at one element. An accumulation, an extreme or a
// flag becomes an atomic, and a loop that depends on the element in any other way runs in order.
//
//   Before                              After
//   parallel for i in a:                parallel for i in a:
//       s = s + a[i]                        atomic_add(s, a[i])
//       p[b[i]] *= a[i]                     atomic_mul(p[b[i]], a[i])
//
//   parallel for i in a:                parallel for i in a:
//       if a[i] > top: top = a[i]           if a[i] > top: atomic_max(top, a[i])
//
//   parallel for i in a:                parallel for i in a:  # on one lane of one thread
//       s = 0.5 * s + a[i]                  s = 0.5 * s + a[i]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// What becomes of a plain accumulation into an element that is plainly shared.
enum class Reductions : std::uint8_t { atomic, ordered };

// Sets `Task::in_order`, `ordered_by` and `lanes_may_collide`.
void protect_updates(ir::Kernel& kernel, Variant variant, Reductions reductions);

}  // namespace taichi_lite::passes
