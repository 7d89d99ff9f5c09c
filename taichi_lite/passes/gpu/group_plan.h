// Decides how many iterations of a parallel loop one GPU thread runs together, and which.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// An offset that moves by a small constant with the grouped index. It is
// `rest + slope * index`, where `rest` is the same all along a row.
struct RowOffset {
  analysis::LinearForm rest;
  std::int64_t slope = 0;
};

struct GroupPlan {
  enum class Kind : std::uint8_t {
    none,
    adjacent,  // neighbours along an axis, whose accesses join into vectors
    spread,    // from equal parts of the first axis, so that a warp's accesses stay side by side
  };

  Kind kind = Kind::none;
  std::size_t axis = 0;
  int size = 1;  // with 1, all that is gained is the alignment of arrays
  // The rest is for adjacent iterations. A group's first index is `phase` more than a multiple of
  // its size.
  int phase = 0;
  std::map<ir::Value, RowOffset> row_offsets;  // by access
  std::map<ir::Value, int> alignments;         // by access, in bytes
  // Those alignments hold if each of these values, a pointer or an integer that the loop does not
  // change, is a multiple of its number. The key is the value's id, which gives a fixed order.
  std::map<int, std::pair<ir::Value, int>> conditions;
};

// An axis before the last along which an access runs through memory while the threads of a warp
// are far apart in it, as `i` is in `b[i, j] = a[j, i]`.
std::optional<std::size_t> find_transposed_axis(const ir::Kernel& kernel, const ir::Graph& graph);

// `differs` marks what differs along the axis; see `find_dependence`.
GroupPlan plan_adjacent_groups(const ir::Kernel& kernel, const ir::Graph& graph,
                               const ir::Node& loop, std::size_t axis,
                               const ir::NodeMap<bool>& differs);
GroupPlan plan_spread_groups(const ir::Kernel& kernel, const ir::Node& loop);

}  // namespace taichi_lite::passes
