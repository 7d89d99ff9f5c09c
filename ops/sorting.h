// Stable sorts and prefix sums. docs/sorting.md defines what each computes.
//
// Every array lies on the context's device, with any strides and any overlap. A mistake throws an
// Error, of kind `type` for a bad dtype and `argument` for anything else, and changes nothing.
#pragma once

#include <span>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/ops/sorting_graphs.h"

namespace taichi_lite::ops {

using dsl::Sum;

// Sorts the keys upward in place, and moves the rows of each of `values` with them.
void sort(Context& context, const Array& keys, std::span<const Array> values = {});

// The positions of the keys in that order, in a new array of i64, or in one of i32 or i64.
Array argsort(Context& context, const Array& keys);
void argsort(Context& context, const Array& keys, const Array& order);

// In a new array of the input's dtype, or of i64 for u1.
Array prefix_sum(Context& context, const Array& input, Sum sum = Sum::inclusive);
// `output` may be `input`.
void prefix_sum(Context& context, const Array& input, const Array& output,
                Sum sum = Sum::inclusive);

// Throws, as these do for an array that they change, if several of its elements share memory.
void require_distinct_elements(const Array& array, std::string_view what);

}  // namespace taichi_lite::ops
