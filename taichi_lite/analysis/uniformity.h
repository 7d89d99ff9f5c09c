// How each value differs between the SIMD lanes that compute it together.
#pragma once

#include <cstdint>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/interior.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// Uniform, affine (lane k holds lane 0's value plus k times the stride), or varying.
struct Variation {
  bool varying = false;
  std::int64_t stride = 0;

  [[nodiscard]] bool is_uniform() const { return !varying && stride == 0; }
  bool operator==(const Variation&) const = default;
};

// Lanes differ by `lane_index`, by the innermost index of a `parallel` or `lane_loop` node, by
// their local buffers and by what their atomics return. Only active lanes count, so the counter of
// a loop that lanes leave at different times stays uniform inside it.
ir::NodeMap<Variation> find_variation(const ir::Kernel& kernel, const ir::Graph& graph,
                                      const Interior& assumed = {});

// The same within a serial loop whose consecutive iterations take the lanes. What comes from
// outside the loop is uniform, and what is read from memory that the loop changes is varying.
ir::NodeMap<Variation> find_variation_along(const ir::Kernel& kernel, const ir::Graph& graph,
                                            const ir::Node& loop, ir::Value counter,
                                            const Accesses& in_loop);

// Whether a write with such offsets is best made by reading the lanes' cells whole, changing their
// scalars in registers, and writing them back. That takes cells which no other thread changes.
bool is_blended_write(const ir::Node& write, Variation offsets);

// Whether lanes may leave a serial loop at different times.
bool is_divergent(const ir::Node& loop, const ir::NodeMap<Variation>& variation);

}  // namespace taichi_lite::analysis
