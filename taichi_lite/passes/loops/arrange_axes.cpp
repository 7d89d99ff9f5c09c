#include "taichi_lite/passes/loops/arrange_axes.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Axes = std::vector<std::size_t>;

constexpr std::int64_t short_axis = 4;
constexpr std::int64_t long_axis = 16;
constexpr std::int64_t unrolled_size_limit = 600;

// Each access counts against a loop axis by how far out in memory the index that it moves lies.
Axes order_by_locality(const Kernel& kernel, const Task& task) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  const Region& body = loop.regions[0];
  std::vector<int> distance(body.arguments.size());
  bool prints = false;
  walk(body, [&](const Node& node) {
    prints = prints || node.op == Op::print;
    if (!analysis::is_access(node)) return;
    const Axes axes = axes_by_stride(kernel.buffer(node.buffer()));
    for (std::size_t level = 0; level < axes.size(); ++level) {
      analysis::LinearForm index =
          analysis::linear_form(LogicalAccess(node).index(axes[level]), 32);
      for (std::size_t axis = 0; axis < distance.size(); ++axis) {
        const std::int64_t step = index.take(body.arguments[axis]);
        if (step != 0)
          distance[axis] +=
              level > 0 || std::abs(step) > short_axis ? 1 + static_cast<int>(level) : 0;
        // An index that is not linear may hide any of them.
        if (level > 0 && step == 0 && axis + 1 < distance.size() && !index.terms.empty() &&
            index.terms.back().first->id > body.arguments.back()->id) {
          distance[axis] += 1 + static_cast<int>(level);
        }
      }
    }
  });
  Axes order(distance.size());
  std::iota(order.begin(), order.end(), 0);
  const std::size_t nearest =
      static_cast<std::size_t>(std::ranges::min_element(distance) - distance.begin());
  // The order as written stands unless another is clearly better. It also reads best when printed.
  // A sum into copies loses far more by crossing rows than by rows that turn out short.
  const std::int64_t assumed = task.copied.empty() ? 0 : long_axis;
  const bool is_long = analysis::static_extent(loop, nearest).value_or(assumed) >= long_axis;
  if (!prints && is_long && 2 * distance[nearest] < distance.back()) {
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t axis) { return distance[axis]; });
  }
  return order;
}

// How many axes stay parallel.
std::size_t count_parallel(const Node& loop, const Axes& order) {
  std::int64_t size = analysis::code_size(loop.regions[0]);
  for (std::size_t kept = order.size(); kept > 0; --kept) {
    const std::int64_t extent = analysis::static_extent(loop, order[kept - 1]).value_or(long_axis);
    if (extent >= long_axis) return kept;
    size *= extent;
    if (extent > short_axis || size > unrolled_size_limit) break;
  }
  return order.size();
}

class AxisArranger : public Rewriter {
 public:
  AxisArranger(const Graph& graph, Axes order, std::size_t parallel)
      : Rewriter(graph), order_(std::move(order)), parallel_(parallel) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) {
      copy(node);
      return;
    }
    GraphBuilder& b = builder();
    std::vector<Bounds> bounds;
    b.open_region();
    for (const std::size_t axis : std::span(order_).first(parallel_)) {
      const Value index = node.regions[0].arguments[axis];
      replace(index, b.add_region_argument(index->type));
      bounds.push_back({mapped(Parallel(node).begin(axis)), mapped(Parallel(node).end(axis))});
    }
    unroll(node, parallel_);
    b.set_location(node.location);
    b.parallel(bounds, b.close_region(), over_plain_box(node));
  }

  void unroll(const Node& loop, std::size_t position) {
    if (position == order_.size()) {
      rewrite_body(loop.regions[0]);
      return;
    }
    const std::size_t axis = order_[position];
    const Value index = loop.regions[0].arguments[axis];
    for (std::int64_t k = 0; k < analysis::static_extent(loop, axis); ++k) {
      replace(index, builder().binary(Op::add, mapped(Parallel(loop).begin(axis)),
                                      builder().integer(index->dtype(), k)));
      unroll(loop, position + 1);
    }
  }

  Axes order_;
  std::size_t parallel_;
};

}  // namespace

Axes axes_by_stride(const Buffer& buffer) {
  Axes axes(static_cast<std::size_t>(buffer.rank));
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (buffer.kind != Buffer::Kind::field || buffer.is_sparse()) return axes;
  const Placement& placement = buffer.components[0].placement;
  std::ranges::stable_sort(axes, {}, [&](std::size_t axis) {
    return placement.innermost_stride(static_cast<int>(axis))
        .value_or(std::numeric_limits<std::int64_t>::max());
  });
  return axes;
}

void arrange_axes(Kernel& kernel, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.in_order) continue;
    const Node& loop = analysis::parallel_loop(*task.graph);
    if (loop.regions[0].arguments.size() == 1 || kernel.sparse_domain(loop)) continue;
    Axes order = order_by_locality(kernel, task);
    const std::size_t parallel = target.is_gpu ? order.size() : count_parallel(loop, order);
    if (parallel == order.size() && std::ranges::is_sorted(order)) continue;
    std::int64_t copies = 1;
    for (const std::size_t axis : std::span(order).subspan(parallel))
      copies *= analysis::static_extent(loop, axis).value_or(1);
    if (copies == 0) continue;
    for (CopiedTarget& copied : task.copied) copied.updates *= copies;
    task.graph = AxisArranger(*task.graph, std::move(order), parallel).run();
  }
}

}  // namespace taichi_lite::passes
