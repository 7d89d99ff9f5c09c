// The passes over a whole destination that come before and after a reduction.
#pragma once

#include "taichi_lite/ops/combine.h"

namespace taichi_lite::ops {

// Runs `body` on the elements at each position of arrays that have the first one's extents. `name`
// is a literal, and with `choice` and the dtypes it decides all that `body` does.
void for_each_element(Context& context, std::string_view name, int choice,
                      std::initializer_list<const Array*> arrays,
                      const std::function<void(const Lines&)>& body);

// Stores a part of each element of `source`, converted to the target's dtype.
void convert(Context& context, const Array& target, const Array& source, Part part = Part::value);
// Keeps every bit, and is contiguous.
Array copy_of(Context& context, const Array& source);
Array full(Context& context, DType dtype, Bits value, const Sizes& extents);

struct Totals {
  Array values;
  Array high_halves;  // zero unless the plan is in halves
  Array counts;       // i64; where one is zero, the destination stays as it is
};

// Stores the totals or, with `divide`, their quotients by the counts plus `extra_count`.
void finish(Context& context, const Array& target, const Totals& totals, bool divide,
            std::int64_t extra_count = 0);

// A new array of means, with 0 where a count is. `sum` carries out one of the plan's passes, and
// `counts` may have extents of 1.
Array mean_of(Context& context, const Plan& plan, const std::function<Array(Fold)>& sum,
              const Array& counts);

// Sets `arg` to -1 where `start` already held the best value.
void discard_ties(Context& context, const Array& arg, const Array& start, const Array& best);

}  // namespace taichi_lite::ops
