#include "taichi_lite/passes/atomics/sink_short_rows.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/sink_axes.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Rows up to this long do better with lanes across them, if each lane then has an element to itself
// or all have the same one,
constexpr std::int64_t short_row = 32;
// and up to this long if the lanes then scatter. `arrange_axes` unrolls these where it knows them.
constexpr std::int64_t tiny_row = 4;
// Columns of a known number get lanes to suit, which beyond this number are busy enough.
constexpr std::int64_t most_known_columns = 12;
constexpr std::int64_t fewest_rows = 256;
// A longer body would take too long to compile twice.
constexpr int longest_body = 80;

// The longest row that is worth sinking, or 0.
std::int64_t longest_sunk_row(const Kernel& kernel, const Graph& graph, Variant variant) {
  const Parallel loop(analysis::parallel_loop(graph));
  const analysis::Accesses accesses(kernel, loop.body(), variant);
  Values updates;
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const Values& all = accesses.to(buffer);
    if (all.empty() || accesses.is_read_only(buffer)) continue;
    if (!analysis::is_one_reduction(all) || kernel.buffer(buffer).is_sparse()) return 0;
    updates.insert(updates.end(), all.begin(), all.end());
  }
  std::vector<NodeMap<bool>> moves;
  for (std::size_t axis = 0; !updates.empty() && axis < loop.axes(); ++axis)
    moves.push_back(analysis::find_dependence_on_axis(graph, axis, accesses));
  std::int64_t longest = short_row;
  bool gains = false;
  const auto length = analysis::static_extent(analysis::parallel_loop(graph), loop.axes() - 1);
  for (const Value update : updates) {
    // These would lose their copies, or their wider accumulators.
    if (analysis::needs_program_order(kernel, *update) || is_half(update->dtype())) return 0;
    const auto address = LogicalAccess(*update).address();
    const auto moves_with = [&](const NodeMap<bool>& axis) {
      return std::ranges::any_of(address, [&](Value value) { return axis[value]; });
    };
    const auto is_named = [&](Value index) { return std::ranges::count(address, index) > 0; };
    const bool along_row = moves_with(moves.back());
    const bool across_rows = std::any_of(moves.begin(), moves.end() - 1, moves_with);
    if (along_row && across_rows) {
      // `join_rows` serves a histogram, and an element of the iteration's own, better.
      if (!is_named(loop.indices().back()) || std::ranges::all_of(loop.indices(), is_named))
        return 0;
      longest = tiny_row;
    }
    if (along_row && length && (*length <= tiny_row || *length > most_known_columns)) return 0;
    gains = gains || along_row || across_rows;
  }
  return gains ? longest : 0;
}

bool may_have_many_rows(const Node& loop) {
  std::int64_t rows = 1;
  for (std::size_t axis = 0; axis + 1 < Parallel(loop).axes(); ++axis) {
    const std::int64_t extent = analysis::static_extent(loop, axis).value_or(fewest_rows);
    rows = std::min(rows * std::min(extent, fewest_rows), fewest_rows);
  }
  return rows == fewest_rows;
}

// Leaves the loop its iterations only where its rows are short, or only where they are not.
class RowFilter : public Rewriter {
 public:
  RowFilter(const Graph& graph, std::int64_t longest, bool keeps_short)
      : Rewriter(graph), longest_(longest), keeps_short_(keeps_short) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds = mapped_bounds(node);
    const Value is_short =
        b.binary(Op::less_equal, axis_extent(b, bounds.back()), b.integer(DType::i64, longest_));
    auto& [begin, end] = bounds.front();
    end = keeps_short_ ? b.select(is_short, end, begin) : b.select(is_short, begin, end);
    b.parallel(bounds, copy_region(node.regions[0]), over_plain_box(node));
  }

  std::int64_t longest_;
  bool keeps_short_;
};

bool is_candidate(const Kernel& kernel, const Task& task) {
  if (!task.parallel || task.in_order || task.hints.lanes != 0) return false;
  const Node& loop = analysis::parallel_loop(*task.graph);
  const Region& body = loop.regions[0];
  return body.arguments.size() > 1 && !kernel.sparse_domain(loop) && may_have_many_rows(loop) &&
         analysis::code_size(body) <= longest_body && !analysis::has_tree_ops(body);
}

}  // namespace

void sink_short_rows(Kernel& kernel, Variant variant) {
  // The ops choose a kernel for the shape themselves, and the other variants are seldom fast.
  if (kernel.iterations == Iterations::independent || variant.strided || variant.aliased) return;
  for (Task& task : std::exchange(kernel.tasks, {})) {
    const std::int64_t longest =
        is_candidate(kernel, task) ? longest_sunk_row(kernel, *task.graph, variant) : 0;
    if (longest > 0) {
      const Node& loop = analysis::parallel_loop(*task.graph);
      const std::size_t last = Parallel(loop).axes() - 1;
      const auto length = analysis::static_extent(loop, last);
      if (!length) {
        Task sunk = task;
        sunk.graph = sink(*RowFilter(*task.graph, longest, true).run(), {last});
        sunk.remarks.push_back(
            {task.location, concatenate("this version runs rows of up to ", longest,
                                        " elements, one in each lane")});
        task.graph = RowFilter(*task.graph, longest, false).run();
        kernel.tasks.push_back(std::move(task));
        kernel.tasks.push_back(std::move(sunk));
        continue;
      }
      if (*length <= longest) {
        task.graph = sink(*task.graph, {last});
        task.remarks.push_back({task.location, "its rows are short, so each lane takes one"});
      }
    }
    kernel.tasks.push_back(std::move(task));
  }
}

}  // namespace taichi_lite::passes
