// Checks of index arrays, and conversions between their forms.
#pragma once

#include <cstdint>
#include <string_view>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/ops/line.h"

namespace taichi_lite::ops {

// `what` is the name of the argument.
void require_integers(const Array& array, std::string_view what);
// Counts a negative `dim` from the end.
int axis_for(std::int64_t dim, int rank);
// An array of rank 0 as one of one element, and any other as it is.
Array at_least_1d(const Array& array);

// The indices of a scatter or a gather along one axis, as the caller gave them.
struct AxisIndex {
  const Array& given;
  int axis;
  std::int64_t limit;

  // Throws for the first that is outside [0, limit).
  void check(Context& context) const;
  // For a kernel that has met such an index.
  [[noreturn]] void refuse(Context& context) const;
};

Number index_at(const Line& index, const Number& position);
// Whether 0 <= value < limit, in one comparison.
Number is_within(const Number& value, const Number& limit);

// For each tuple on the last axis of `indices`, the sum of its entries times `weights`, plus
// `start`. A negative entry counts from the end of its axis of `extents`. The result is 1-D.
Array weigh_tuples(Context& context, const Array& indices, const Sizes& extents,
                   const Sizes& weights, std::int64_t start);
// Checks that `indices` holds tuples for an array of these extents, and gives the shape of the
// slices that they select.
Sizes selected_shape(const Array& indices, const Sizes& extents);

// Throws unless it has integers on one axis, and at least one.
void require_indptr(const Array& indptr);
// Throws unless `indptr` never decreases along the axis, and lies within [0, rows]. Gives the
// longest segment's length.
std::int64_t check_bounds(Context& context, const Array& indptr, int axis, std::int64_t rows);
// Throws unless it never decreases along the axis.
void require_ascending(Context& context, const Array& values, int axis, std::string_view what);
// The number of entries of an ascending line that are below `value`.
Number count_below(dsl::Builder& builder, const Line& ascending, const Number& value);
// One more than the largest index, or 0.
std::int64_t slots_needed(Context& context, const Array& index);
// For an index that ascends along the axis, within [0, segments).
Array bounds_of(Context& context, const Array& index, int axis, std::int64_t segments);
// The same for a 1-D index that is yet to be checked. `segments` defaults to just enough.
Array indptr_of(Context& context, const Array& index, std::optional<std::int64_t> segments);

}  // namespace taichi_lite::ops
