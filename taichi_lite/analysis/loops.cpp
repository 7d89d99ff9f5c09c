#include "taichi_lite/analysis/loops.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "taichi_lite/analysis/windows.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::analysis {
namespace {

using ir::Op;

void collect_outside_values(const ir::Node& node, std::unordered_set<ir::Value>& seen,
                            ir::Values& outside) {
  const auto use = [&](ir::Value value) {
    if (value->category() != ir::Category::leaf && seen.insert(value).second)
      outside.push_back(value);
  };
  std::ranges::for_each(node.operands, use);
  for (const ir::Region& region : node.regions) {
    seen.insert(region.arguments.begin(), region.arguments.end());
    for (const ir::Node* nested : region.body) collect_outside_values(*nested, seen, outside);
    std::ranges::for_each(region.yields, use);
  }
  seen.insert(&node);
  seen.insert(node.results.begin(), node.results.end());
}

std::optional<double> trips_until(const ir::Node& loop, ir::Value condition, int depth) {
  if (depth > 4 || condition->category() != ir::Category::arithmetic) return std::nullopt;
  if (info(condition->op).rule != ir::TypeRule::comparison) {
    for (const ir::Value operand : condition->operands) {
      if (const auto trips = trips_until(loop, operand, depth + 1)) return trips;
    }
    return std::nullopt;
  }
  const ir::Values& counters = loop.regions[0].arguments;
  for (std::size_t side = 0; side < 2; ++side) {
    const auto counter = std::ranges::find(counters, condition->operands[side]);
    const auto bound = condition->operands[1 - side]->integer();
    if (counter == counters.end() || !bound) continue;
    const auto position = static_cast<std::size_t>(counter - counters.begin());
    const auto start = ir::Loop(loop).initial()[position]->integer();
    if (!start) continue;
    const double distance = std::abs(static_cast<double>(*bound) - static_cast<double>(*start));
    // The depth of a stack starts next to its bound, as a flag does, and tells nothing.
    const ir::Value next = ir::Loop(loop).next()[position];
    if (distance > 1 || (next->op == Op::add && next->right()->is_constant()))
      return std::max(1.0, distance);
  }
  return std::nullopt;
}

// Whether a loop's length is settled before it starts, so that it waits for nothing.
bool only_counts(const ir::Node& loop) {
  const auto counter = find_counter(loop);
  return counter && has_one_exit(loop) && precedes(counter->end, loop);
}

}  // namespace

ir::Values awaited_atomics(const ir::Region& region) {
  ir::Values atomics;
  for (const ir::Node* outer : region.body) {
    for (const ir::Region& nested : outer->regions) {
      if (outer->op != Op::loop) {
        std::ranges::copy(awaited_atomics(nested), std::back_inserter(atomics));
        continue;
      }
      bool is_bounded = only_counts(*outer);
      walk(nested, [&](const ir::Node& node) {
        is_bounded = is_bounded && (node.op != Op::loop || only_counts(node));
      });
      walk(nested, [&](const ir::Node& node) {
        if ((node.op != Op::atomic && node.op != Op::update) || !node.used || node.relaxed) return;
        const bool counts =
            node.atomic == ir::AtomicOp::add && node.operands.back()->integer() != 0;
        if (!is_bounded || !counts) atomics.push_back(&node);
      });
    }
  }
  return atomics;
}

bool has_parallel_loop(const ir::Graph& graph) {
  return std::ranges::count(graph.root.body, Op::parallel, &ir::Node::op) > 0;
}

const ir::Node& parallel_loop(const ir::Graph& graph) {
  const auto loop = std::ranges::find(graph.root.body, Op::parallel, &ir::Node::op);
  expect(loop != graph.root.body.end(), "a parallel task holds a parallel loop");
  return **loop;
}

const ir::Node* lane_loop(const ir::Node& parallel) {
  const ir::Node* found = nullptr;
  walk(parallel.regions[0], [&](const ir::Node& node) {
    if (node.op == Op::lane_loop) found = &node;
  });
  return found;
}

std::optional<std::int64_t> static_extent(const ir::Node& loop, std::size_t axis) {
  const auto begin = ir::Parallel(loop).begin(axis)->integer();
  const auto end = ir::Parallel(loop).end(axis)->integer();
  std::int64_t extent = 0;
  if (!begin || !end || __builtin_sub_overflow(*end, *begin, &extent)) return std::nullopt;
  return std::max<std::int64_t>(extent, 0);
}

ir::NodeMap<bool> invariant_values(const ir::Graph& graph, std::size_t fixed_axes) {
  return invariant_values(graph, parallel_loop(graph), fixed_axes);
}

ir::NodeMap<bool> invariant_values(const ir::Graph& graph, const ir::Node& loop,
                                   std::size_t fixed_axes) {
  ir::NodeMap<bool> invariant(graph, true);
  const ir::Region& body = loop.regions[0];
  for (std::size_t axis = fixed_axes; axis < body.arguments.size(); ++axis) {
    invariant[body.arguments[axis]] = false;
  }
  walk(body, [&](const ir::Node& node) {
    invariant[&node] = node.is_movable() && std::ranges::all_of(node.operands, [&](ir::Value v) {
                         return invariant[v];
                       });
    for (const ir::Value result : node.results) invariant[result] = false;
    for (const ir::Region& region : node.regions) {
      for (const ir::Value argument : region.arguments) invariant[argument] = false;
    }
  });
  return invariant;
}

std::optional<Counter> find_counter(const ir::Node& loop) {
  const ir::Region& body = loop.regions[0];
  const auto exit = std::ranges::find_if(
      body.body, [](ir::Value node) { return node->category() != ir::Category::arithmetic; });
  if (exit == body.body.end() || (*exit)->op != Op::exit_if) return std::nullopt;
  const ir::Value done = ir::Exit(**exit).condition();
  for (std::size_t k = 0; done->op == Op::less_equal && k < body.arguments.size(); ++k) {
    const ir::Value index = body.arguments[k];
    const ir::Value next = body.yields[k];
    if (done->right() == index && next->op == Op::add && next->left() == index &&
        next->right()->integer() == 1)
      return Counter{index, ir::Loop(loop).initial()[k], done->left(), k};
  }
  return std::nullopt;
}

std::optional<Counter> find_fixed_counter(const ir::Node& loop) {
  const std::optional<Counter> counter = find_counter(loop);
  if (!counter || !precedes(counter->end, loop)) return std::nullopt;
  const DType type = counter->index->dtype();
  return type == DType::i32 || type == DType::i64 ? counter : std::nullopt;
}

bool has_one_exit(const ir::Node& loop) {
  return std::ranges::count(loop.regions[0].body, Op::exit_if, &ir::Node::op) == 1;
}

bool is_fixed_in(const ir::Node& loop, ir::Value value, int depth) {
  return precedes(value, loop) || (depth > 0 && value->is_movable() &&
                                   std::ranges::all_of(value->operands, [&](ir::Value v) {
                                     return is_fixed_in(loop, v, depth - 1);
                                   }));
}

ir::Values outside_values(const ir::Node& node) {
  ir::Values outside;
  std::unordered_set<ir::Value> seen;
  collect_outside_values(node, seen, outside);
  return outside;
}

bool has_loops(const ir::Region& region) {
  return std::ranges::any_of(region.body, [](const ir::Node* node) {
    return node->op == Op::loop || std::ranges::any_of(node->regions, has_loops);
  });
}

int count_chained_reads(const ir::Node& loop) {
  // Each takes a walk over the loop.
  constexpr std::size_t most_carried = 8;
  const ir::Region& body = loop.regions[0];
  int most = 0;
  for (std::size_t k = 0; k < std::min(body.arguments.size(), most_carried); ++k) {
    std::unordered_map<ir::Value, int> reads_since{{body.arguments[k], 0}};
    for (const ir::Node* node : body.body) {
      int reads = -1;
      for (const ir::Value operand : node->operands) {
        if (const auto known = reads_since.find(operand); known != reads_since.end())
          reads = std::max(reads, known->second + (node->op == Op::read ? 1 : 0));
      }
      if (reads < 0) continue;
      reads_since[node] = reads;
      for (const ir::Value result : node->results) reads_since[result] = reads;
    }
    most = std::max(most, reads_since[body.yields[k]]);
  }
  return most;
}

bool has_inner_lanes(const ir::Region& region) {
  bool found = false;
  walk(region, [&](const ir::Node& node) { found = found || node.op == Op::per_lane; });
  return found;
}

std::optional<double> estimate_trips(const ir::Node& loop) {
  for (const ir::Node* node : loop.regions[0].body) {
    if (node->op != Op::exit_if) continue;
    if (const auto trips = trips_until(loop, ir::Exit(*node).condition(), 0)) return trips;
  }
  const std::optional<Window> window = find_window(loop);
  return window ? std::optional(static_cast<double>(window->width)) : std::nullopt;
}

}  // namespace taichi_lite::analysis
