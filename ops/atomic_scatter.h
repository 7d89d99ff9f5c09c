// Carries out an Accumulation with one iteration, and one atomic, for each element of the source.
#pragma once

#include "taichi_lite/ops/accumulate.h"

namespace taichi_lite::ops {

// The job has a `best`. An assignment takes place only from the position that this names, counted
// from 1, or from any if it is zero. Gives false if an index is out of range.
[[nodiscard]] bool scatter_atomically(Context& context, const Accumulation& job);

}  // namespace taichi_lite::ops
