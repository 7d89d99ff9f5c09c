#include "taichi_lite/passes/nests/block_columns.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/loops/arrange_axes.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/jammer.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr int most_vectors = 4;
// Fewer rows than this stay in the cache from one vector of columns to the next.
constexpr double fewest_trips = 32;
// In simple instructions. A longer body hides the wait for memory.
constexpr int longest_body = 24;

// Whether the load is contiguous from lane to lane, and moves to another row in each trip.
bool walks_down_column(const Kernel& kernel, const Node& load, Value column, Value counter) {
  const Buffer& buffer = kernel.buffer(load.buffer());
  if (buffer.rank < 2) return false;
  const auto step = [&](std::size_t axis, Value index) {
    return analysis::linear_form(LogicalAccess(load).index(axis), 32).take(index);
  };
  const std::vector<std::size_t> axes = axes_by_stride(buffer);
  return step(axes[0], column) == 1 &&
         std::any_of(axes.begin() + 1, axes.end(),
                     [&](std::size_t axis) { return step(axis, counter) != 0; });
}

bool has_column_walk(const Kernel& kernel, const Parallel& parallel,
                     const NodeMap<bool>& by_column) {
  return std::ranges::any_of(parallel.body().body, [&](const Node* loop) {
    if (loop->op != Op::loop || by_column[loop]) return false;
    const Region& body = loop->regions[0];
    const auto counter = analysis::find_fixed_counter(*loop);
    return counter && analysis::estimate_trips(*loop).value_or(fewest_trips) >= fewest_trips &&
           analysis::code_size(body) <= longest_body &&
           std::ranges::any_of(body.body, [&](const Node* node) {
             return node->op == Op::load &&
                    walks_down_column(kernel, *node, parallel.indices().back(), counter->index);
           });
  });
}

class ColumnJammer : public Jammer {
 public:
  ColumnJammer(const Graph& graph, const NodeMap<bool>& by_column, int vectors,
               const Target& target)
      : Jammer(graph),
        by_column_(by_column),
        vectors_(vectors),
        lanes_(target.vector_bits / 16),
        threads_(expected_threads(target)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> bounds = mapped_bounds(node);
    const Bounds columns = bounds.back();
    const DType type = columns.begin->dtype();
    const auto long_number = [&](std::int64_t value) { return b.integer(DType::i64, value); };
    const auto number = [&](std::int64_t value) { return b.integer(type, value); };
    const Value extent = axis_extent(b, columns);
    const Value all_vectors =
        b.cast(b.binary(Op::floor_div, b.binary(Op::add, extent, long_number(lanes_ - 1)),
                        long_number(lanes_)),
               type);
    Value wide =
        b.cast(b.binary(Op::floor_div, extent, long_number(std::int64_t{vectors_} * lanes_)), type);
    if (loop.axes() == 1)
      wide = b.select(b.binary(Op::less, wide, number(threads_)), number(0), wide);
    // Each wide block stands for this many vectors besides its own.
    const auto further = [&](Value blocks) {
      return b.binary(Op::mul, blocks, number(vectors_ - 1));
    };
    bounds.back() = {number(0), b.binary(Op::sub, all_vectors, further(wide))};
    bounds.push_back({number(0), number(lanes_)});

    b.open_region();
    for (const Value index : loop.indices()) replace(index, b.add_region_argument(index->type));
    const Value column = loop.indices().back();
    const Value block = mapped(column);
    const Value lane = b.add_region_argument(column->type);
    const Value vector = b.binary(Op::add, block, further(b.binary(Op::min, block, wide)));
    const Value start = b.binary(Op::add, columns.begin, b.binary(Op::mul, vector, number(lanes_)));
    const Value first = b.binary(Op::add, start, lane);
    const auto together = [&] {
      start_group(column, first, vectors_, by_column_, lanes_);
      for (const Node* each : loop.body().body) jam(*each);
      return Values{};
    };
    const auto alone = [&] {
      const Value left = b.binary(
          Op::min, b.cast(b.binary(Op::sub, columns.end, start), unsigned_integer(bit_width(type))),
          b.integer(unsigned_integer(bit_width(type)), lanes_));
      replace(column, first);
      b.when(b.binary(Op::less, lane, b.cast(left, type)), [&] { rewrite_body(loop.body()); });
      return Values{};
    };
    b.branch(b.binary(Op::less, block, wide), together, alone);
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), over_plain_box(node));
  }

  const NodeMap<bool>& by_column_;
  int vectors_;
  int lanes_;  // two registers' worth
  int threads_;
};

}  // namespace

void block_columns(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.rows > 1 || !analysis::has_loops(task.graph->root)) continue;
    const Graph& graph = *task.graph;
    const Node& node = analysis::parallel_loop(graph);
    const Parallel loop(node);
    const std::size_t axis = loop.axes() - 1;
    const std::int64_t narrowest = 2 * most_vectors * target.vector_bits / 16;
    if (analysis::static_extent(node, axis).value_or(narrowest) < narrowest) continue;
    const analysis::Accesses accesses(kernel, loop.body(), variant);
    const NodeMap<bool> by_column = analysis::find_dependence_on_axis(graph, axis, accesses);
    const int vectors = limit_by_size(most_vectors, loop.body(), by_column);
    if (vectors < 2 || !has_column_walk(kernel, loop, by_column) ||
        !may_jam_axis(kernel, task, axis, accesses, variant))
      continue;
    task.rows = vectors;
    task.remarks.push_back(
        {task.location,
         concatenate(vectors,
                     " vectors of columns run together, since its inner loop walks down them")});
    task.graph = ColumnJammer(graph, by_column, vectors, target).run();
  }
}

}  // namespace taichi_lite::passes
