// Sorting by insertion, for pairs that are all close to their places. It passes only greater keys,
// so equal ones keep their order wherever it stops.
#pragma once

#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

// Moves a pair back among the sorted ones before it, but not past `lowest`. Gives its new position.
Index insert_pair(dsl::Builder& builder, const Pairs& pairs, const Index& position,
                  const Index& lowest);

// Both give up once insertion is slower than a radix sort, and give 1 if so and otherwise 0.

// Sorts a range. Keys that are in order are only read, a vector at a time.
dsl::Value<int> tidy_range(dsl::Builder& builder, const Pairs& pairs, const Index& begin,
                           const Index& end);
// Joins a sorted range to all the pairs before it, which are sorted too.
dsl::Value<int> tidy_seam(dsl::Builder& builder, const Pairs& pairs, const Index& begin,
                          const Index& end);

}  // namespace taichi_lite::ops::sorting
