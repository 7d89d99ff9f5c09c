#include "taichi_lite/passes/nests/sink_axes.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Axes = std::vector<std::size_t>;

// The axes that stay need about this many iterations to fill the lanes of a few threads.
constexpr std::int64_t fewest_iterations = 256;
constexpr std::int64_t assumed_extent = 64;

// The axes that no update's address depends on, provided that the others keep the updates apart.
Axes find_summed_axes(const Kernel& kernel, const Graph& graph, Variant variant) {
  const Node& loop = analysis::parallel_loop(graph);
  const Region& body = loop.regions[0];
  if (analysis::sends_messages(body) || analysis::has_tree_ops(body)) return {};
  const analysis::Accesses accesses(kernel, body, variant);
  const NodeMap<bool> invariant = analysis::invariant_values(graph);
  std::vector<const Values*> targets;
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const Values& all = accesses.to(buffer);
    if (all.empty() || accesses.is_read_only(buffer)) continue;
    if (!analysis::is_one_reduction(all) || accesses.is_aliased(buffer) ||
        kernel.buffer(buffer).is_sparse() || is_half(kernel.buffer(buffer).dtype)) {
      return {};
    }
    targets.push_back(&all);
  }
  Axes summed;
  std::int64_t iterations = 1;
  for (std::size_t axis = 0; axis < body.arguments.size(); ++axis) {
    const auto separates = [&](const Values* all) {
      return analysis::axis_separates(loop, axis, *all, invariant);
    };
    if (std::ranges::all_of(targets, separates)) {
      iterations *=
          std::min(analysis::static_extent(loop, axis).value_or(assumed_extent), fewest_iterations);
      iterations = std::min(iterations, fewest_iterations);
      continue;
    }
    const NodeMap<bool> moves = analysis::find_dependence_on_axis(graph, axis, accesses);
    for (const Values* all : targets) {
      for (const Value update : *all) {
        if (std::ranges::any_of(LogicalAccess(*update).address(),
                                [&](Value v) { return moves[v]; }))
          return {};
      }
    }
    summed.push_back(axis);
  }
  return body.arguments.size() - summed.size() >= 2 && iterations == fewest_iterations ? summed
                                                                                       : Axes{};
}

// Whether every load moves with every axis, as in a sum over one axis of an array. Such a loop
// reads nothing twice, and does best to go through memory in the order that it has.
bool only_streams(const Kernel& kernel, const Graph& graph, Variant variant) {
  const Node& loop = analysis::parallel_loop(graph);
  const Region& body = loop.regions[0];
  const analysis::Accesses accesses(kernel, body, variant);
  bool streams = true;
  for (std::size_t axis = 0; axis < body.arguments.size(); ++axis) {
    const NodeMap<bool> moves = analysis::find_dependence_on_axis(graph, axis, accesses);
    walk(body,
         [&](const Node& node) { streams = streams && (node.op != Op::load || moves[&node]); });
  }
  return streams;
}

class AxisSinker : public Rewriter {
 public:
  AxisSinker(const Graph& graph, Axes summed) : Rewriter(graph), summed_(std::move(summed)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const Parallel loop(node);
    const std::vector<Bounds> all = mapped_bounds(node);
    std::vector<Bounds> kept;
    b.open_region();
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      if (std::ranges::count(summed_, axis) > 0) continue;
      replace(loop.indices()[axis], b.add_region_argument(loop.indices()[axis]->type));
      kept.push_back(all[axis]);
    }
    nest(loop, all, summed_);
    b.set_location(node.location);
    b.parallel(kept, b.close_region(), {.subject = node.subject});
  }

  void nest(const Parallel& loop, const std::vector<Bounds>& all,
            std::span<const std::size_t> axes) {
    if (axes.empty()) return rewrite_body(loop.body());
    GraphBuilder& b = builder();
    const Bounds bounds = all[axes.front()];
    b.loop({bounds.begin}, [&](const Values& index) -> Values {
      b.exit_if(b.binary(Op::less_equal, bounds.end, index[0]), {});
      replace(loop.indices()[axes.front()], index[0]);
      nest(loop, all, axes.subspan(1));
      return {b.binary(Op::add, index[0], b.integer(index[0]->dtype(), 1))};
    });
  }

  Axes summed_;
};

}  // namespace

std::shared_ptr<const Graph> sink(const Graph& graph, Axes axes) {
  return AxisSinker(graph, std::move(axes)).run();
}

void sink_axes(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.in_order || task.hints.lanes != 0) continue;
    const Graph& graph = *task.graph;
    const Node& loop = analysis::parallel_loop(graph);
    if (Parallel(loop).axes() < 3 || kernel.sparse_domain(loop)) continue;
    Axes summed = find_summed_axes(kernel, graph, variant);
    if (summed.empty() || only_streams(kernel, graph, variant)) continue;
    task.remarks.push_back(
        {task.location, "the axes that it only sums over have become inner loops"});
    task.graph = sink(graph, std::move(summed));
  }
}

}  // namespace taichi_lite::passes
