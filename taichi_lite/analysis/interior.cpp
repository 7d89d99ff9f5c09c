#include "taichi_lite/analysis/interior.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using ir::Op;
using ir::Value;

class InteriorFinder {
 public:
  InteriorFinder(const ir::Graph& graph, std::size_t axis)
      : loop_(parallel_loop(graph)),
        axis_(axis),
        index_(loop_.regions[0].arguments[axis_]),
        row_invariant_(invariant_values(graph, axis_)),
        invariant_(invariant_values(graph)),
        border_(std::max<std::int64_t>(static_extent(loop_, axis_).value_or(64) / 8, 2)) {}

  Interior run() {
    if (index_->dtype() != DType::i32 || lane_loop(loop_) != nullptr) return {};
    walk(loop_.regions[0], [&](const ir::Node& node) {
      if (node.op == Op::sub && invariant_[&node]) margins_.insert(node.right());
    });
    walk(loop_.regions[0], [&](const ir::Node& node) {
      if (node.category() != ir::Category::arithmetic || node.operands.size() != 2) return;
      if (node.left()->dtype() != DType::i32) return;
      for (std::size_t side = 0; side < 2; ++side) {
        if (!row_invariant_[node.operands[1 - side]]) continue;
        if (const auto shift = shift_of(node.operands[side])) consider(node, side, *shift);
      }
    });
    return std::move(interior_);
  }

 private:
  // The distance from the index to the value, if it is the same all along a row.
  [[nodiscard]] std::optional<LinearForm> shift_of(Value value) const {
    // A clamp's inner half stands for its operand, if that is what it gives in the interior.
    if (const auto known = interior_.outcomes.find(value); known != interior_.outcomes.end()) {
      return shift_of(known->second.operand);
    }
    LinearForm shift = linear_form(value, 32);
    if (shift.take(index_) != 1) return std::nullopt;
    for (const auto& [term, coefficient] : shift.terms) {
      if (!row_invariant_[term]) return std::nullopt;
    }
    return shift;
  }

  // Whether most of the row has `index + shift` above the limit. Nothing if it may split the row.
  [[nodiscard]] std::optional<bool> is_mostly_above(const LinearForm& shift,
                                                    LinearForm limit) const {
    limit.add(shift, -1);
    LinearForm from_begin = limit;
    from_begin.add(linear_form(ir::Parallel(loop_).begin(axis_), 32), -1);
    if (from_begin.terms.empty() && from_begin.constant <= border_) return true;
    LinearForm from_end = limit;
    from_end.add(linear_form(ir::Parallel(loop_).end(axis_), 32), -1);
    if (from_end.terms.empty())
      return from_end.constant >= -border_ ? std::optional(false) : std::nullopt;
    // In `r <= j < n - r`, what is taken off the far end is also the width of the near border.
    const auto is_margin = [&](auto& term) {
      return term.second > 0 && margins_.contains(term.first);
    };
    if (!limit.terms.empty() && std::ranges::all_of(limit.terms, is_margin)) return true;
    // Any other limit that is only known at launch is most often the size of the grid.
    const bool fixed =
        std::ranges::all_of(limit.terms, [&](auto& term) { return invariant_[term.first]; });
    return fixed && !limit.terms.empty() ? std::optional(false) : std::nullopt;
  }

  void consider_wrap(const ir::Node& node, const LinearForm& shift) {
    const Value limit = node.right();
    const bool masks = node.op == Op::bit_and;
    if (masks && !(limit->integer().value_or(0) > 0 && std::has_single_bit(limit->bits() + 1)))
      return;
    if (is_mostly_above(shift, {}) != true) return;
    if (is_mostly_above(shift, linear_form(limit, 32)) != false) return;
    interior_.bounds.push_back({shift, nullptr, 0, true});
    interior_.bounds.push_back({shift, limit, masks ? 0 : 1, false});
    interior_.outcomes[&node] = {node.left()};
  }

  void consider(const ir::Node& node, std::size_t side, const LinearForm& shift) {
    const Op op = node.op;
    if (op == Op::floor_mod || op == Op::rem || op == Op::bit_and) {
      if (side == 0) consider_wrap(node, shift);
      return;
    }
    const bool clamps = op == Op::min || op == Op::max;
    if (!clamps && info(op).rule != ir::TypeRule::comparison) return;
    const Value limit = node.operands[1 - side];
    const auto above = is_mostly_above(shift, linear_form(limit, 32));
    if (!above) return;
    const bool left_is_smaller = *above == (side == 1);
    Interior::Outcome outcome;
    bool strict = true;
    if (clamps) {
      outcome.operand = left_is_smaller == (op == Op::min) ? node.left() : node.right();
      strict = false;
    } else if (op == Op::less || op == Op::less_equal) {
      outcome.truth = left_is_smaller;
      strict = left_is_smaller == (op == Op::less);
    } else {
      outcome.truth = op == Op::not_equal;
    }
    interior_.bounds.push_back({shift, limit, strict ? 1 : 0, *above});
    interior_.outcomes[&node] = outcome;
  }

  const ir::Node& loop_;
  std::size_t axis_;
  Value index_;
  ir::NodeMap<bool> row_invariant_;
  ir::NodeMap<bool> invariant_;
  std::int64_t border_;  // how far from an end a limit still counts as a border
  std::set<Value> margins_;
  Interior interior_;
};

}  // namespace

Interior find_interior(const ir::Graph& graph) {
  return find_interior(graph, ir::Parallel(parallel_loop(graph)).axes() - 1);
}

Interior find_interior(const ir::Graph& graph, std::size_t axis) {
  return InteriorFinder(graph, axis).run();
}

}  // namespace taichi_lite::analysis
