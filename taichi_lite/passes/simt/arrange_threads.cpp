#include "taichi_lite/passes/simt/arrange_threads.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/simt/choose_block_lanes.h"
#include "taichi_lite/passes/simt/thread_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Another arrangement has to be estimated at less than this share of the time.
constexpr double clear_gain = 0.7;
constexpr double assumed_trips = 16;
// For each lane, in the units of the op table's costs.
constexpr double gather_cost = 3;
// Narrower vectors lose more than the idle lanes of a wider one.
constexpr int fewest_lanes = 8;

// A *line* is a row or a column of the tile, whichever the lanes go along.
struct Arrangement {
  int row = 0;  // the tile's width
  bool is_along_rows = true;
  int line = 0;
  int lanes = 0;

  [[nodiscard]] int padded_line() const { return (line + lanes - 1) / lanes * lanes; }
};

Arrangement arrange(int threads, int row, bool is_along_rows, int native) {
  const int line = is_along_rows ? row : threads / row;
  const int part = line & -line;
  const auto whole = static_cast<int>(std::bit_ceil(static_cast<unsigned>(line)));
  return {row, is_along_rows, line,
          part >= fewest_lanes ? std::min(part, 2 * native) : std::min(whole, warp_size)};
}

// Estimates the time of one thread.
class Estimator {
 public:
  Estimator(const Kernel& kernel, const Graph& graph, Arrangement arrangement, int native)
      : kernel_(kernel),
        arrangement_(arrangement),
        busy_lanes_(1.0 * std::min(arrangement.lanes, native) * arrangement.line /
                    arrangement.padded_line()),
        steps_(graph, 0) {
    for (const Node& node : graph.nodes) {
      if (node.op == Op::lane_index)
        steps_[&node] = arrangement.is_along_rows ? 1 : arrangement.row;
    }
  }

  double time(const Region& region) {
    double total = 0;
    for (const Node* node : region.body) {
      steps_[node] = step_of(*node);
      total += gathers(*node) ? gather_cost : info(node->op).cost / busy_lanes_;
      double trips = 1;
      if (node->op == Op::loop) {
        trips = analysis::estimate_trips(*node).value_or(assumed_trips);
        const Loop loop(*node);
        for (std::size_t k = 0; k < loop.carried().size(); ++k)
          steps_[loop.carried()[k]] = steps_[loop.initial()[k]];
      }
      for (const Region& nested : node->regions) total += trips * time(nested);
    }
    return total;
  }

 private:
  // From one lane to the next, or nothing where that is not a constant.
  using Step = std::optional<Bits>;

  [[nodiscard]] bool are_same(std::span<const Value> values) const {
    return std::ranges::all_of(values, [&](Value value) { return steps_[value] == Bits{0}; });
  }

  [[nodiscard]] Step step_of(const Node& node) const {
    if (const auto split = split_of_thread(node); split && split->row == arrangement_.row)
      return split->is_remainder == arrangement_.is_along_rows ? 1 : 0;
    if (are_same(node.operands)) return 0;
    if (node.op == Op::cast || node.op == Op::index_cast) return steps_[node.operand()];
    if (!node.is_movable() || node.operands.size() != 2) return std::nullopt;
    const Step left = steps_[node.left()];
    const Step right = steps_[node.right()];
    if (!left || !right) return std::nullopt;
    if (node.op == Op::add) return *left + *right;
    if (node.op == Op::sub) return *left - *right;
    if (node.op == Op::mul && node.right()->is_constant()) return *left * node.right()->bits();
    return std::nullopt;
  }

  [[nodiscard]] bool gathers(const Node& node) const {
    if (node.traits().addressing != Addressing::logical ||
        kernel_.buffer(node.buffer()).kind == Buffer::Kind::local)
      return false;
    const auto indices = LogicalAccess(node).indices();
    return !indices.empty() &&
           (!are_same(indices.first(indices.size() - 1)) || steps_[indices.back()].value_or(2) > 1);
  }

  const Kernel& kernel_;
  Arrangement arrangement_;
  double busy_lanes_;  // of one register
  NodeMap<Step> steps_;
};

std::optional<Arrangement> choose(const Kernel& kernel, const Task& task, int native) {
  const int threads = task.threads_per_block;
  const Region& body = analysis::parallel_loop(*task.graph).regions[0];
  std::set<int> rows;
  walk(body, [&](const Node& node) {
    const auto split = split_of_thread(node);
    if (split && split->row > 1 && split->row < threads && threads % split->row == 0)
      rows.insert(static_cast<int>(split->row));
  });
  const auto time = [&](Arrangement each) {
    return Estimator(kernel, *task.graph, each, native).time(body);
  };
  if (rows.empty()) return std::nullopt;
  // As it is, the lanes go along the rows only if those are whole vectors.
  double least = time({threads, true, threads, task.lanes});
  for (const int row : rows) {
    if (row % task.lanes == 0) least = std::min(least, time({row, true, row, task.lanes}));
  }
  least *= clear_gain;
  std::optional<Arrangement> best;
  for (const int row : rows) {
    for (const bool is_along_rows : {true, false}) {
      const Arrangement each = arrange(threads, row, is_along_rows, native);
      if (const double estimate = time(each); estimate < least) {
        least = estimate;
        best = each;
      }
    }
  }
  return best;
}

class ThreadArranger : public Rewriter {
 public:
  ThreadArranger(const Graph& graph, Arrangement arrangement)
      : Rewriter(graph),
        arrangement_(arrangement),
        body_(analysis::parallel_loop(graph).regions[0]) {}

 private:
  void rewrite_body(const Region& region) override {
    if (&region != &body_) return Rewriter::rewrite_body(region);
    GraphBuilder& b = builder();
    const Scalar slot = thread_in_block(b);
    const Scalar line = slot.apply(Op::floor_div, slot.constant(arrangement_.padded_line()));
    const Scalar place = slot.apply(Op::floor_mod, slot.constant(arrangement_.padded_line()));
    row_ = arrangement_.is_along_rows ? line : place;
    column_ = arrangement_.is_along_rows ? place : line;
    const auto is_thread = [](const Node& node) { return node.op == Op::lane_index; };
    const Value thread = &*std::ranges::find_if(source().nodes, is_thread);
    replace(thread, ((row_ * arrangement_.row) + column_).value);
    const bool is_padded = arrangement_.padded_line() != arrangement_.line;
    b.when(is_padded ? (place < arrangement_.line).value : b.boolean(true),
           [&] { Rewriter::rewrite_body(region); });
    // After the loop, the leaf is the lane's number again.
    replace(thread, slot.value);
  }

  void rewrite(const Node& node) override {
    const auto split = split_of_thread(node);
    if (!split || split->row != arrangement_.row) return copy(node);
    replace(&node, (split->is_remainder ? column_ : row_).value);
  }

  Arrangement arrangement_;
  const Region& body_;
  Scalar row_;
  Scalar column_;
};

}  // namespace

void arrange_threads(Kernel& kernel, int requested, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!has_free_lanes(kernel, task, requested)) continue;
    const std::optional<Arrangement> chosen = choose(kernel, task, target.vector_bits / 32);
    if (!chosen) continue;
    task.graph = ThreadArranger(*task.graph, *chosen).run();
    task.lanes = chosen->lanes;
    task.lanes_reason =
        concatenate("blocks of ", task.threads_per_block, " threads; the lanes go along ",
                    chosen->is_along_rows ? "rows" : "columns", " of ", chosen->line);
    task.threads_per_block = task.threads_per_block / chosen->line * chosen->padded_line();
  }
}

}  // namespace taichi_lite::passes
