// Facts about a task's parallel loop and the serial loops within it.
#pragma once

#include <cstdint>
#include <optional>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {

// A rewrite drops the loop if it finds that the loop has no effect.
bool has_parallel_loop(const ir::Graph& graph);
// The `parallel` node of a parallel task's graph.
const ir::Node& parallel_loop(const ir::Graph& graph);

// The `lane_loop` within it, or null.
const ir::Node* lane_loop(const ir::Node& parallel);

// The length of one axis of a parallel loop, if both bounds are constant.
std::optional<std::int64_t> static_extent(const ir::Node& loop, std::size_t axis);

// The atomics whose result a serial loop in the region uses, as one that waits for a lock does. An
// addition in loops that only count is not one: it hands out places.
ir::Values awaited_atomics(const ir::Region& region);

// Marks the values that are arithmetic on what exists before the loop starts and on the indices of
// its first `fixed_axes` axes.
ir::NodeMap<bool> invariant_values(const ir::Graph& graph, std::size_t fixed_axes = 0);
// The same for one of several parallel loops, in a graph that is not yet split into tasks.
ir::NodeMap<bool> invariant_values(const ir::Graph& graph, const ir::Node& loop,
                                   std::size_t fixed_axes = 0);

// The index of a serial loop that counts up by one, and ends when that reaches `end` if not sooner.
struct Counter {
  ir::Value index;
  ir::Value begin;
  ir::Value end;
  std::size_t position;  // among the carried values
};
std::optional<Counter> find_counter(const ir::Node& loop);
// The same if the end is known before the loop starts, and the index is an i32 or an i64.
std::optional<Counter> find_fixed_counter(const ir::Node& loop);

// Whether a serial loop ends in one place only, and so has no `break`.
bool has_one_exit(const ir::Node& loop);

// Whether a value that is visible in a serial loop was defined before it.
inline bool precedes(ir::Value value, const ir::Node& loop) {
  const ir::Values& carried = ir::Loop(loop).carried();
  // Nodes are numbered in order of definition.
  return value->category() == ir::Category::leaf ||
         (!carried.empty() && value->id < carried.front()->id);
}

// Whether a value is that, or a little arithmetic on such values.
bool is_fixed_in(const ir::Node& loop, ir::Value value, int depth = 4);

// The values, other than leaves, that a node and its regions take from outside it.
ir::Values outside_values(const ir::Node& node);

bool has_loops(const ir::Region& region);

// The most reads that a carried value passes through, one after another, on its way to the next
// trip. It is 1 for `j = next[j]`, and 0 for a loop that only counts and sums.
int count_chained_reads(const ir::Node& loop);

// Whether some loop in the region has the lanes to itself; see `move_lanes_inward`.
bool has_inner_lanes(const ir::Region& region);

// How often a serial loop repeats at most, if it counts between constants. Only for estimates.
std::optional<double> estimate_trips(const ir::Node& loop);

}  // namespace taichi_lite::analysis
