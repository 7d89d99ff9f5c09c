// The positions of an index, sorted into buckets by their slots. The rows of one bucket's slots fit
// in a core's cache, and no other bucket has those slots, so a scatter that goes bucket by bucket
// needs no atomics and runs at one speed however large its target is. With two buckets:
//
//   index     7 2 6 3 7
//   entries   (1, 2) (3, 3) | (0, 7) (2, 6) (4, 7)    as (position, slot), in the index's order
//   starts    0 2 5
#pragma once

#include <optional>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/ops/line.h"

namespace taichi_lite::ops {

struct Buckets {
  // Whether the index varies only along the axis, and an entry has the bits for it.
  static bool can_hold(const Array& index, int axis, std::int64_t slot_count);
  // On the CPU. Nothing if an index is out of range. Each slot has a row of `row_bytes`.
  static std::optional<Buckets> of(Context& context, const Array& index, int axis,
                                   std::int64_t slot_count, std::int64_t row_bytes);

  [[nodiscard]] std::int64_t count() const { return starts.extents[0] - 1; }

  Array entries;
  Array starts;
};

// The same in a kernel. Each position and slot is in range, even if another thread changed the
// index while it was sorted.
struct BucketLines {
  struct Entry {
    Number position;
    Number slot;
  };

  [[nodiscard]] Entry operator[](const Number& number) const;
  [[nodiscard]] Number start(const Number& bucket) const { return starts[bucket]; }

  Line entries;
  Line starts;
  Number slot_count;
};

}  // namespace taichi_lite::ops
