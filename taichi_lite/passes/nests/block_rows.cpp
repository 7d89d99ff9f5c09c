#include "taichi_lite/passes/nests/block_rows.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/loops/arrange_axes.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/jammer.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A tile is this many bytes wide, or as many scalars as `coalesce_accesses` joins.
constexpr int cache_line = 64;
constexpr int longest_run = 16;

struct Block {
  std::size_t axis;
  int rows;
  std::string_view reason;
};

class BlockChooser {
 public:
  BlockChooser(const Kernel& kernel, const Graph& graph, const analysis::Accesses& accesses,
               const Target& target)
      : kernel_(kernel),
        graph_(graph),
        accesses_(accesses),
        target_(target),
        loop_(analysis::parallel_loop(graph)),
        last_axis_(Parallel(loop_).axes() - 1),
        by_column_(analysis::find_dependence_on_axis(graph, last_axis_, accesses)) {}

  [[nodiscard]] std::optional<Block> choose() const {
    for (std::size_t axis = last_axis_; axis-- > 0;) {
      const NodeMap<bool> by_row = analysis::find_dependence_on_axis(graph_, axis, accesses_);
      Block block{axis, count_worth_jamming(loop_, by_row, by_column_, target_),
                  "they share what its inner loop loads"};
      if (block.rows < 2) block = {axis, rows_for_tiles(axis), "they transpose a tile"};
      while (block.rows > analysis::static_extent(loop_, axis).value_or(block.rows))
        block.rows /= 2;
      block.rows = limit_by_size(block.rows, Parallel(loop_).body(), by_row);
      if (block.rows > 1) return block;
    }
    return std::nullopt;
  }

 private:
  // Looks for an access that is contiguous from row to row, and jumps from lane to lane.
  [[nodiscard]] int rows_for_tiles(std::size_t axis) const {
    for (const Node* node : Parallel(loop_).body().body) {
      if (!analysis::is_access(*node)) continue;
      const Buffer& buffer = kernel_.buffer(node->buffer());
      if (buffer.rank < 2) continue;
      const auto indices = LogicalAccess(*node).indices();
      const Value nearest = indices[axes_by_stride(buffer).front()];
      const Value row = Parallel(loop_).indices()[axis];
      const auto is_by_column = [&](Value index) { return by_column_[index]; };
      if (by_column_[nearest] || std::ranges::none_of(indices, is_by_column) ||
          std::abs(analysis::linear_form(nearest, 32).take(row)) != 1) {
        continue;
      }
      const auto scalars = std::min(longest_run, cache_line / byte_size(buffer.dtype));
      return static_cast<int>(
          std::bit_floor(static_cast<unsigned>(scalars / buffer.element.count())));
    }
    return 1;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const analysis::Accesses& accesses_;
  const Target& target_;
  const Node& loop_;
  std::size_t last_axis_;
  NodeMap<bool> by_column_;
};

class RowJammer : public Jammer {
 public:
  RowJammer(const Graph& graph, const analysis::Accesses& accesses, Block block)
      : Jammer(graph),
        block_(block),
        by_row_(analysis::find_dependence_on_axis(graph, block.axis, accesses)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const Parallel loop(node);
    std::vector<Bounds> bounds = mapped_bounds(node);
    const Bounds rows = bounds[block_.axis];
    const DType type = rows.begin->dtype();
    const Value extent = axis_extent(b, rows);
    const auto number = [&](std::int64_t value) { return b.integer(DType::i64, value); };
    const auto blocks_in = [&](Value count) {
      return b.cast(b.binary(Op::floor_div, count, number(block_.rows)), type);
    };
    const Value whole_blocks = blocks_in(extent);
    bounds[block_.axis] = {b.integer(type, 0),
                           blocks_in(b.binary(Op::add, extent, number(block_.rows - 1)))};
    const Value left_over = b.cast(b.binary(Op::floor_mod, extent, number(block_.rows)), type);

    b.open_region();
    for (const Value index : loop.indices()) replace(index, b.add_region_argument(index->type));
    const Value row = loop.indices()[block_.axis];
    const Value block = mapped(row);
    const Value first =
        b.binary(Op::add, rows.begin, b.binary(Op::mul, block, b.integer(type, block_.rows)));
    const auto together = [&] {
      start_group(row, first, block_.rows, by_row_);
      for (const Node* each : loop.body().body) jam(*each);
      return Values{};
    };
    const Value is_whole =
        left_over->integer() == 0 ? b.boolean(true) : b.binary(Op::less, block, whole_blocks);
    b.branch(is_whole, together, [&] { return one_by_one(loop, first, left_over); });
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), over_plain_box(node));
  }

  Values one_by_one(const Parallel& loop, Value first, Value count) {
    GraphBuilder& b = builder();
    const DType type = first->dtype();
    return b.loop({b.integer(type, 0)},
                  [&](const Values& done) -> Values {
                    b.exit_if(b.binary(Op::less_equal, count, done[0]), {});
                    replace(loop.indices()[block_.axis], b.binary(Op::add, first, done[0]));
                    rewrite_body(loop.body());
                    return {b.binary(Op::add, done[0], b.integer(type, 1))};
                  },
                  {.rolled = true});
  }

  Block block_;
  NodeMap<bool> by_row_;
};

}  // namespace

void block_rows(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    const Node& loop = analysis::parallel_loop(*task.graph);
    if (Parallel(loop).axes() < 2) continue;
    const analysis::Accesses accesses(kernel, loop.regions[0], variant);
    const std::optional<Block> block = BlockChooser(kernel, *task.graph, accesses, target).choose();
    if (!block || !may_jam_axis(kernel, task, block->axis, accesses, variant)) continue;
    task.rows = block->rows;
    task.remarks.push_back(
        {task.location, concatenate(block->rows, " rows run together, since ", block->reason)});
    task.graph = RowJammer(*task.graph, accesses, *block).run();
  }
}

}  // namespace taichi_lite::passes
