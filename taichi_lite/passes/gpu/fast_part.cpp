#include "taichi_lite/passes/gpu/fast_part.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/interior.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/gpu/flat_loops.h"
#include "taichi_lite/passes/loops/interior_indices.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// The interior, if it has the same columns in every row.
analysis::Interior rectangular_interior(const Graph& graph) {
  const analysis::Interior interior = analysis::find_interior(graph);
  const NodeMap<bool> invariant = analysis::invariant_values(graph);
  const auto is_fixed = [&](const analysis::Interior::Bound& bound) {
    return (bound.limit == nullptr || invariant[bound.limit]) &&
           std::ranges::all_of(bound.shift.terms,
                               [&](auto& term) { return invariant[term.first]; });
  };
  return std::ranges::all_of(interior.bounds, is_fixed) ? interior : analysis::Interior{};
}

class LoopShaper : public Rewriter {
 public:
  enum class Goal : std::uint8_t { flat_only, with_fast_part, with_interior };

  LoopShaper(const Graph& graph, Goal goal)
      : Rewriter(graph),
        goal_(goal),
        interior_(goal == Goal::with_interior ? rectangular_interior(graph)
                                              : analysis::Interior{}) {}

 private:
  void rewrite(const Node& node) override {
    const auto outcome = in_interior_ ? interior_.outcomes.find(&node) : interior_.outcomes.end();
    if (node.op == Op::parallel) {
      emit_loops(node);
    } else if (outcome != interior_.outcomes.end()) {
      const auto [operand, truth] = outcome->second;
      replace(&node, operand != nullptr ? mapped(operand) : builder().boolean(truth));
    } else {
      copy(node);
    }
  }

  void emit_loops(const Node& node) {
    GraphBuilder& b = builder();
    const FlatLoop flat =
        find_flat_loop(b, source(), node, [&](Value value) { return recompute(value); });
    std::vector<Bounds> bounds = mapped_bounds(node);
    const bool may_be_flat =
        flat.holds->is_constant() ? flat.holds->bits() != 0 : goal_ != Goal::flat_only;
    if (may_be_flat) flatten(bounds, flat);
    if (goal_ != Goal::flat_only)
      may_be_flat ? emit_row(node, bounds, flat) : emit_interior(node, bounds);
    b.parallel(bounds, copy_region(Parallel(node).body()), over_plain_box(node));
  }

  // Where the loop is flat, its last axis gets all the iterations and the others one index each.
  void flatten(std::vector<Bounds>& bounds, const FlatLoop& flat) {
    GraphBuilder& b = builder();
    for (Bounds& axis : bounds) {
      const Scalar begin{&b, axis.begin};
      const Scalar length = &axis == &bounds.back()
                                ? Scalar{&b, flat.length}.as(axis.begin->dtype())
                                : begin.constant(1);
      axis.end = b.select(flat.holds, (begin + length).value, axis.end);
    }
  }

  void emit_row(const Node& node, const std::vector<Bounds>& bounds, const FlatLoop& flat) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    const Bounds row{bounds.back().begin,
                     b.select(flat.holds, bounds.back().end, bounds.back().begin)};
    b.open_region();
    for (std::size_t axis = 0; axis + 1 < loop.axes(); ++axis)
      replace(loop.indices()[axis], bounds[axis].begin);
    replace(loop.indices().back(), b.add_region_argument(loop.indices().back()->type));
    rewrite_body(loop.body());
    b.set_location(node.location);
    b.parallel(std::span(&row, 1), b.close_region(), over_plain_box(node));
  }

  void emit_interior(const Node& node, std::vector<Bounds> bounds) {
    GraphBuilder& b = builder();
    if (Bounds& row = bounds.back(); !interior_.bounds.empty()) {
      const Value extent = axis_extent(b, row);
      const Bounds columns =
          interior_indices(b, interior_, {b.integer(DType::i64, 0), extent}, row.begin,
                           [&](Value value) { return recompute(value); });
      const Value first = b.binary(Op::min, columns.begin, extent);
      const auto index_of = [&](Value column) {
        return b.binary(Op::add, row.begin, b.cast(column, row.begin->dtype()));
      };
      row = {index_of(first), index_of(b.binary(Op::max, columns.end, first))};
    }
    in_interior_ = true;
    Region body = copy_region(Parallel(node).body());
    in_interior_ = false;
    b.parallel(bounds, std::move(body), over_plain_box(node));
  }

  Goal goal_;
  analysis::Interior interior_;
  bool in_interior_ = false;
};

}  // namespace

FastPart find_fast_part(const Graph& graph, bool leaves_borders) {
  using enum LoopShaper::Goal;
  FastPart part{LoopShaper(graph, leaves_borders ? with_interior : with_fast_part).run()};
  Values loops;
  std::ranges::copy_if(part.graph->root.body, std::back_inserter(loops),
                       [](const Node* node) { return node->op == Op::parallel; });
  if (loops.size() == 2) {
    part.fast = loops[0];
    part.whole = loops[1];
  }
  return part;
}

std::shared_ptr<const Graph> flatten_if_known(const std::shared_ptr<const Graph>& graph) {
  if (Parallel(analysis::parallel_loop(*graph)).axes() == 1) return graph;
  return LoopShaper(*graph, LoopShaper::Goal::flat_only).run();
}

}  // namespace taichi_lite::passes
