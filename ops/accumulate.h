// The one pass that all scatters are made of, and the choice of how threads share it: in sweeps
// that never meet (sweep.h), or with atomics (atomic_scatter.h).
#pragma once

#include <optional>

#include "taichi_lite/ops/buckets.h"
#include "taichi_lite/ops/combine.h"

namespace taichi_lite::ops {

// Along `axis`, target[index[i]] = combine(target[index[i]], part of source[i]). On the other axes,
// every array has at least the index's extents. Below, `i` is a position and `index[i]` its slot.
struct Accumulation {
  const Array& target;
  int axis;
  const Array& index;
  const Array& source;
  Fold fold;
  // Whether each element must take its updates in the order of their positions.
  bool in_order = false;
  const Array* other = nullptr;  // for the parts that read a second number
  // If given, it keeps the buckets of one pass for the next over the same index.
  std::optional<Buckets>* buckets = nullptr;
  // Whether an earlier pass found the index in range, so that this one need not wait for a GPU.
  bool is_checked = false;

  [[nodiscard]] std::int64_t position_count() const { return index.extents[axis]; }
  [[nodiscard]] std::int64_t slot_count() const { return target.extents[axis]; }
};

// Skips each index that is out of range, and gives false if there was one.
[[nodiscard]] bool accumulate(Context& context, const Accumulation& job);

}  // namespace taichi_lite::ops
