// How the lanes of a vector make one atomic update together.
#pragma once

#include <cstdint>

#include "taichi_lite/analysis/uniformity.h"

namespace taichi_lite::analysis {

// With `j` the index that takes the lanes:
enum class LaneUpdate : std::uint8_t {
  combined,   // total[i] += v: the lanes are combined, and update the element once
  counted,    // k = atomic_add(n, 1): likewise, and each lane's result is a prefix sum
  dense,      // sums[j] += v: a vector load and store, where no other thread has that memory
  scattered,  // bins[b[j]] += v: one lane at a time
};

LaneUpdate classify_update(const ir::Node& update, Variation offsets);

// Whether neighbouring lanes may have the same varying offset. Sums and products of the index, such
// as `j * n`, do not.
bool may_repeat(ir::Value offset, const ir::NodeMap<Variation>& variation);

}  // namespace taichi_lite::analysis
