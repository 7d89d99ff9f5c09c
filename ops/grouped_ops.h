// The forward and backward passes behind `taichi_lite.torch_scatter` and the gradients of the ops.
// They are looked up by name, so that one binding serves all. In the tables of grouped_ops.cpp, an
// array has an element along the axis for each member (M) or for each group (G).
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "taichi_lite/ops/context.h"

namespace taichi_lite::ops {

enum class GroupLayout : std::uint8_t {
  index,           // the group of each member
  index_in_order,  // the same, and floats are summed in the members' order
  sorted,          // the same, ascending
  bounds,          // an indptr. Members outside all its segments belong to no group
};

GroupLayout layout_named(std::string_view name);

struct Grouping {
  GroupLayout layout;
  // With one axis, it lies along `axis`. With more, those are the leading axes of the values. An
  // extent of 1 is broadcast, and so is a missing axis.
  const Array& positions;
  std::int64_t axis;
  std::int64_t count = 0;  // of the groups or, for bounds, of the members
};

// Every result is new and contiguous. It throws as the ops of ops.h do.
std::vector<Array> run_on_groups(Context& context, std::string_view name, const Grouping& grouping,
                                 std::span<const Array> arrays);

}  // namespace taichi_lite::ops
