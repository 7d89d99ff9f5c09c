// A gather of rows from a table that has left the cache. It goes bucket by bucket (buckets.h), so
// that each row of the table is fetched once, and it is the writes that jump about. Those can go
// past the cache, and then wait for nothing.
#pragma once

#include "taichi_lite/ops/context.h"

namespace taichi_lite::ops {

// `result` is new and contiguous, and `index` has its extents.
[[nodiscard]] bool gains_from_buckets(const Context& context, const Array& result,
                                      const Array& table, int axis, const Array& index);
// Gives false if an index is out of range.
[[nodiscard]] bool gather_by_bucket(Context& context, const Array& result, const Array& table,
                                    int axis, const Array& index);

}  // namespace taichi_lite::ops
