// Finds the inner loops in which each lane walks along a row of its own, as in
//
//   parallel for i in range(n):
//       for j in range(m):
//           s += a[i, j]
//
// Each trip gathers one scalar from every row. Several trips together can load a piece of each row.
#pragma once

#include <optional>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/uniformity.h"

namespace taichi_lite::analysis {

// The trips of a piece where rows are short, and for what longer pieces leave.
inline constexpr int short_piece = 4;

struct RowWalk {
  Counter counter;
  int trips;  // that are best run together
  // The rows differ in length, so a piece may reach past the end of one. Only reads are joined
  // then.
  bool is_ragged;
  // The reads that can be made for all those trips before the first, and the writes that can wait
  // until after the last.
  ir::Values accesses;
  ir::Values backward = {};    // the accesses that walk toward the start of their row
  ir::Values addressing = {};  // of ragged rows: the arithmetic that needs only the counter
};

std::optional<RowWalk> find_row_walk(const ir::Kernel& kernel, const ir::Graph& graph,
                                     const ir::Node& loop, const ir::NodeMap<Variation>& variation,
                                     Variant variant);

}  // namespace taichi_lite::analysis
