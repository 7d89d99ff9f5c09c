// The pass that all gathers and all backward passes end in: each position of the result gets a
// formula of its own values and of those of its slot or segment. This divides by a group's total:
//
//   const Spread job{"normalise", result, axis, {&src}, {&totals}, [](const Spread::Inputs& at) {
//                      return at.own[0] / at.group[0];
//                    }};
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/ops/line.h"

namespace taichi_lite::ops {

// On the axes other than `axis`, every array has at least the result's extents.
struct Spread {
  struct Inputs {
    Number position;
    std::vector<Number> own;
    std::vector<Number> group;
  };
  using Arrays = std::initializer_list<const Array*>;
  using Formula = Number (*)(const Inputs&);

  std::string_view name;  // a literal that no other formula has
  const Array& result;
  int axis;
  Arrays own;    // indexed by position
  Arrays group;  // indexed by slot or segment; at least one, and all of one length
  Formula formula;
};

// With an index out of range it gives false, and leaves that position unwritten. If the index
// `is_checked` already, it gives true without waiting for a GPU.
[[nodiscard]] bool spread_by_index(Context& context, const Spread& job, const Array& index,
                                   bool is_checked = false);
// `bounds` never decreases along the axis, and repeats along the later ones. A position outside
// every segment gets 0.
void spread_over_segments(Context& context, const Spread& job, const Array& bounds);

// The formula of a gather.
inline Number group_value(const Spread::Inputs& at) { return at.group[0]; }
// Moving values needs no arithmetic, so all the dtypes of one size share a kernel.
inline Array as_words(const Array& array) {
  return array.as(unsigned_integer(bit_width(array.dtype)));
}

}  // namespace taichi_lite::ops
