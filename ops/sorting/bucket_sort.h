// How one thread sorts pairs that fit in its cache.
//
// One or two counting passes order them by the top bits in which their keys differ, which are a few
// more than it takes to tell so many keys apart. The few keys that are then out of order are moved
// by insertion. Where many keys tie in those bits, their run is sorted in the same way.
#pragma once

#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

// Leaves the range sorted in `pairs`, and changes the same range of `spare`.
void sort_bucket(dsl::Builder& builder, const Pairs& pairs, const Pairs& spare, const Index& begin,
                 const Index& end, const dsl::Value<bool>& starts_in_spare);

}  // namespace taichi_lite::ops::sorting
