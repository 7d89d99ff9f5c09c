// Counter-based random numbers, written out as integer arithmetic that is cheap in SIMD.
#pragma once

#include "taichi_lite/frontend/place.h"

namespace taichi_lite::frontend {

// The draws of one iteration of a parallel loop, or of a kernel's serial code. They depend on the
// launch's seed, the loop and the iteration alone, and so never on threads, lanes or the backend.
class RandomStream {
 public:
  // Declares the state in the open region. `iteration` is a u64.
  RandomStream(Tracer& tracer, int loop, ir::Value iteration);

  // A float is uniform in [0, 1), and an integer over its type's whole range.
  Tensor draw(Tracer& tracer, DType type) const;

 private:
  ir::Value next_word(Tracer& tracer) const;

  Place state_;  // the low and the high half of a 64-bit counter
};

}  // namespace taichi_lite::frontend
