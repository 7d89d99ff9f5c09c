#include "taichi_lite/passes/loops/memory_order.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Distances = std::vector<std::int64_t>;  // from the loop's index, on each of its axes

constexpr std::int64_t farthest = 1 << 20;

// The levels of the dense field that a struct-for runs over, outermost first. None if they lie in
// the order of the loop's own axes.
std::vector<Level> levels_by_stride(const Kernel& kernel, const Node& loop) {
  if (loop.domain == plain_box) return {};
  const Domain& domain = kernel.domains[static_cast<std::size_t>(loop.domain)];
  if (!domain.buffer || domain.sparse) return {};
  const Buffer& field = kernel.buffer(*domain.buffer);
  if (field.kind != Buffer::Kind::field || field.is_sparse() || field.packed) return {};
  std::vector<Level> levels = field.components.front().placement.merged().levels;
  std::ranges::stable_sort(levels, std::greater{}, &Level::stride);
  // Each axis has to be covered exactly, from its largest blocks to its cells.
  std::vector<std::int64_t> left = domain.extents;
  for (const Level& level : levels) {
    std::int64_t& cells = left[static_cast<std::size_t>(level.axis)];
    if (level.divisor * level.extent != cells) return {};
    cells = level.divisor;
  }
  const bool is_covered = std::ranges::count(left, 1) == std::ssize(left);
  return is_covered && !std::ranges::is_sorted(levels, {}, &Level::axis) ? levels
                                                                         : std::vector<Level>{};
}

// Of an access whose first indices are those of the loop, plus constants.
std::optional<Distances> distances_of(const Parallel& loop, const Node& access) {
  const auto indices = LogicalAccess(access).indices();
  if (indices.size() < loop.axes()) return std::nullopt;
  Distances distances;
  for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
    analysis::LinearForm form = analysis::linear_form(indices[axis], 32);
    if (form.take(loop.indices()[axis]) != 1 || !form.terms.empty() ||
        std::abs(form.constant) > farthest)
      return std::nullopt;
    distances.push_back(loop.counts_down(axis) ? -form.constant : form.constant);
  }
  return distances;
}

// Whether of any two iterations that meet, one comes no later than the other on every axis.
bool meet_in_one_direction(const Parallel& loop, const Values& accesses) {
  std::set<Distances> all;
  std::set<Distances> written;
  for (const Value access : accesses) {
    const std::optional<Distances> distances = distances_of(loop, *access);
    if (!distances) return false;
    all.insert(*distances);
    if (access->op != Op::load) written.insert(*distances);
  }
  return std::ranges::all_of(written, [&](const Distances& first) {
    return std::ranges::all_of(all, [&](const Distances& second) {
      return std::ranges::equal(first, second, std::less_equal{}) ||
             std::ranges::equal(first, second, std::greater_equal{});
    });
  });
}

bool may_be_tiled(const Kernel& kernel, const Parallel& loop, Variant variant) {
  if (analysis::sends_messages(loop.body()) || analysis::has_tree_ops(loop.body())) return false;
  const analysis::Accesses accesses(kernel, loop.body(), variant);
  for (int number = 0; number < std::ssize(kernel.buffers); ++number) {
    const Buffer& buffer = kernel.buffer(number);
    if (accesses.to(number).empty() || accesses.is_read_only(number) ||
        buffer.kind == Buffer::Kind::local)
      continue;
    // The elements of an array may overlap, and those of a quantised field share words.
    if (buffer.kind != Buffer::Kind::field || buffer.is_sparse() || buffer.packed ||
        accesses.is_aliased(number) || !meet_in_one_direction(loop, accesses.to(number)))
      return false;
  }
  return true;
}

// Gives the loop an axis for each level.
class LevelFollower : public Rewriter {
 public:
  LevelFollower(const Graph& graph, std::vector<Level> levels)
      : Rewriter(graph), levels_(std::move(levels)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const Parallel loop(node);
    Values indices;
    for (const Bounds axis : mapped_bounds(node)) indices.push_back(axis.begin);
    Attributes attributes{.subject = node.subject, .domain = plain_box};
    std::vector<Bounds> bounds;
    Values cells;
    b.open_region();
    for (const Level& level : levels_) {
      const auto axis = static_cast<std::size_t>(level.axis);
      const DType type = indices[axis]->dtype();
      if (loop.counts_down(axis)) attributes.immediate |= std::int64_t{1} << bounds.size();
      bounds.push_back({b.integer(type, 0), b.integer(type, level.extent)});
      cells.push_back(b.add_region_argument(Type::of(type)));
    }
    for (std::size_t k = 0; k < levels_.size(); ++k) {
      Value& index = indices[static_cast<std::size_t>(levels_[k].axis)];
      const Value divisor = b.integer(index->dtype(), levels_[k].divisor);
      index = b.binary(Op::add, index, b.binary(Op::mul, cells[k], divisor));
    }
    replace(loop.indices(), indices);
    rewrite_body(loop.body());
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), attributes);
  }

  std::vector<Level> levels_;
};

}  // namespace

void follow_memory_order(const Kernel& kernel, Task& task, Variant variant) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  std::vector<Level> levels = levels_by_stride(kernel, loop);
  if (levels.empty() || !may_be_tiled(kernel, Parallel(loop), variant)) return;
  remark_once(task, task.location, "it runs as its field lies in memory, with the same results");
  task.graph = LevelFollower(*task.graph, std::move(levels)).run();
}

}  // namespace taichi_lite::passes
