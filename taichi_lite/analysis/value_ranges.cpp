#include "taichi_lite/analysis/value_ranges.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;
using Number = ValueRange::Number;
using Estimate = std::optional<ValueRange>;

// A loop whose carried values still grow after this many visits is given up on.
constexpr int most_visits = 8;
// Shared subexpressions would make an unbounded search of a condition exponential.
constexpr int deepest_condition = 4;

Number power_of_two(Number exponent) { return Number{1} << static_cast<int>(exponent); }
Number magnitude(ValueRange range) { return std::max(-range.least, range.most); }

ValueRange join(ValueRange first, ValueRange second) {
  return {std::min(first.least, second.least), std::max(first.most, second.most)};
}

// The least number of the form 2^k - 1 that is at least this one.
Number fill_bits(Number number) {
  Number filled = 0;
  while (filled < number) filled = (2 * filled) + 1;
  return filled;
}

Estimate product(ValueRange x, ValueRange y) {
  if (magnitude(x) > power_of_two(63) || magnitude(y) > power_of_two(63)) return std::nullopt;
  const auto [least, most] =
      std::minmax({x.least * y.least, x.least * y.most, x.most * y.least, x.most * y.most});
  return ValueRange{least, most};
}

// A divisor of zero gives zero.
Estimate quotient(ValueRange x, ValueRange y) {
  if (y.least < 0) return std::nullopt;
  const Number divisor = std::max<Number>(y.least, 1);
  return ValueRange{x.least < 0 ? (x.least - divisor + 1) / divisor : 0,
                    std::max<Number>(x.most, 0) / divisor};
}

Estimate remainder(Op op, ValueRange x, ValueRange y) {
  const Number most = std::max<Number>(magnitude(y) - 1, 0);
  if (x.least >= 0 && (op == Op::rem || y.least >= 0)) return ValueRange{0, std::min(x.most, most)};
  return ValueRange{op == Op::floor_mod && y.least >= 0 ? 0 : -most, most};
}

Estimate bitwise(Op op, ValueRange x, ValueRange y) {
  if (x.least >= 0 && y.least >= 0) {
    return ValueRange{
        0, op == Op::bit_and ? std::min(x.most, y.most) : fill_bits(std::max(x.most, y.most))};
  }
  if (op != Op::bit_and || (x.least < 0 && y.least < 0)) return std::nullopt;
  return ValueRange{0, x.least >= 0 ? x.most : y.most};
}

Estimate shifted(const Node& node, ValueRange x, ValueRange count) {
  const bool is_exact =
      count.least == count.most && count.least >= 0 && count.most < bit_width(node.dtype());
  if (node.op == Op::shift_left) {
    if (!is_exact) return std::nullopt;
    return product(x, {power_of_two(count.least), power_of_two(count.least)});
  }
  if (!is_exact) return join(x, {0, 0});
  return ValueRange{x.least >> static_cast<int>(count.least),
                    x.most >> static_cast<int>(count.least)};
}

// The range that the result would have if it did not wrap.
Estimate exact_range(const Node& node, ValueRange x, ValueRange y) {
  switch (node.op) {
    case Op::cast:
    case Op::index_cast: return x;
    case Op::neg: return ValueRange{-x.most, -x.least};
    case Op::abs: return ValueRange{0, magnitude(x)};
    case Op::popcount:
    case Op::count_leading_zeros: return ValueRange{0, bit_width(node.dtype())};
    case Op::add: return ValueRange{x.least + y.least, x.most + y.most};
    case Op::sub: return ValueRange{x.least - y.most, x.most - y.least};
    case Op::mul: return product(x, y);
    case Op::div:
    case Op::floor_div: return quotient(x, y);
    case Op::rem:
    case Op::floor_mod: return remainder(node.op, x, y);
    case Op::min: return ValueRange{std::min(x.least, y.least), std::min(x.most, y.most)};
    case Op::max: return ValueRange{std::max(x.least, y.least), std::max(x.most, y.most)};
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return bitwise(node.op, x, y);
    case Op::shift_left:
    case Op::shift_right: return shifted(node, x, y);
    default: return std::nullopt;
  }
}

// Moves each end that has grown to one of a few round numbers, so that loops settle.
ValueRange widen(ValueRange held, ValueRange next, DType type) {
  const ValueRange all = ValueRange::of(type);
  if (next.least < held.least) held.least = next.least >= 0 ? 0 : all.least;
  for (const int bits : {8, 16, 31, 32, 64}) {
    if (next.most > held.most) held.most = std::clamp(power_of_two(bits) - 1, held.most, all.most);
  }
  return held;
}

}  // namespace

ValueRange ValueRange::of(DType type) {
  const Number count = power_of_two(bit_width(type));
  return is_signed_integer(type) ? ValueRange{-count / 2, (count / 2) - 1}
                                 : ValueRange{0, count - 1};
}

bool ValueRange::fits(DType type) const { return join(*this, of(type)) == of(type); }

class ValueRanges::Finder {
 public:
  Finder(const Graph& graph, ValueRanges& found)
      : ranges_(found.ranges_), operands_(found.operands_), entered_(graph, false) {
    for (const Node& node : graph.nodes) {
      ranges_[&node] = ValueRange::of(node.dtype());
      if (const auto constant = node.integer()) {
        const Number value = is_signed_integer(node.dtype()) ? *constant : Number{node.bits()};
        ranges_[&node] = {value, value};
      }
    }
    visit(graph.root);
  }

 private:
  void restrict(Value value, ValueRange limits) {
    const ValueRange held = ranges_[value];
    const ValueRange both{std::max(held.least, limits.least), std::min(held.most, limits.most)};
    if (both.least > both.most) return;
    restricted_.emplace_back(value, held);
    ranges_[value] = both;
  }

  // Holds until `forget` goes back to an earlier size of `restricted_`.
  void assume(Value condition, bool truth, int depth = 0) {
    const Op op = condition->op;
    if (depth > deepest_condition) return;
    if (op == Op::bit_not) return assume(condition->operand(), !truth, depth + 1);
    if (op == (truth ? Op::bit_and : Op::bit_or)) {
      for (const Value part : condition->operands) assume(part, truth, depth + 1);
    }
    if ((op != Op::less && op != Op::less_equal) || is_float(condition->operand_type())) return;
    const Value lower = truth ? condition->left() : condition->right();
    const Value upper = truth ? condition->right() : condition->left();
    const Number gap = truth == (op == Op::less) ? 1 : 0;
    restrict(lower, {ranges_[lower].least, ranges_[upper].most - gap});
    restrict(upper, {ranges_[lower].least + gap, ranges_[upper].most});
  }

  void forget(std::size_t size) {
    for (; restricted_.size() > size; restricted_.pop_back())
      ranges_[restricted_.back().first] = restricted_.back().second;
  }

  void visit_arithmetic(const Node& node) {
    const ValueRange left = ranges_[node.operands.front()];
    const ValueRange right = ranges_[node.operands.back()];
    operands_[&node] = {left, right};
    if (is_float(node.dtype()) || is_float(node.operand_type())) return;
    const Estimate exact = node.op == Op::select ? join(ranges_[Select(node).if_true()], right)
                                                 : exact_range(node, left, right);
    ranges_[&node] = exact && exact->fits(node.dtype()) ? *exact : ValueRange::of(node.dtype());
  }

  void give(const Values& results, std::span<const Value> values, bool is_first) {
    for (std::size_t k = 0; k < results.size(); ++k) {
      ValueRange& held = ranges_[results[k]];
      held = is_first ? ranges_[values[k]] : join(held, ranges_[values[k]]);
    }
  }

  void visit_branch(const Node& node) {
    const std::size_t outside = restricted_.size();
    for (std::size_t side = 0; side < 2; ++side) {
      assume(Branch(node).condition(), side == 0);
      visit(node.regions[side]);
      give(node.results, node.regions[side].yields, side == 0);
      forget(outside);
    }
  }

  // Gives the ranges of the next carried values.
  std::vector<ValueRange> visit_iteration(const Node& loop) {
    const std::size_t outside = restricted_.size();
    bool is_first = true;
    for (const Node* node : Loop(loop).body().body) {
      visit(*node);
      if (node->op != Op::exit_if) continue;
      give(loop.results, Exit(*node).results(), std::exchange(is_first, false));
      assume(Exit(*node).condition(), false);
    }
    std::vector<ValueRange> next;
    for (const Value value : Loop(loop).next()) next.push_back(ranges_[value]);
    forget(outside);
    return next;
  }

  // Carried ranges are kept from one visit to the next and only grow, so nests settle quickly.
  void visit_loop(const Node& node) {
    const Values& carried = Loop(node).carried();
    give(carried, Loop(node).initial(), !std::exchange(entered_[&node], true));
    bool changed = true;
    for (int visits = 1; changed; ++visits) {
      const std::vector<ValueRange> next = visit_iteration(node);
      changed = false;
      for (std::size_t k = 0; k < carried.size(); ++k) {
        ValueRange& held = ranges_[carried[k]];
        const DType type = carried[k]->dtype();
        const ValueRange wider =
            visits < most_visits ? widen(held, next[k], type) : ValueRange::of(type);
        changed = std::exchange(held, wider) != wider || changed;
      }
    }
  }

  void visit(const Node& node) {
    if (node.category() == Category::arithmetic) return visit_arithmetic(node);
    if (node.op == Op::branch) return visit_branch(node);
    if (node.op == Op::loop) return visit_loop(node);
    for (std::size_t axis = 0; node.op == Op::parallel && axis < Parallel(node).axes(); ++axis) {
      const Parallel loop(node);
      const Number least = ranges_[loop.begin(axis)].least;
      ranges_[loop.indices()[axis]] = {least, std::max(least, ranges_[loop.end(axis)].most - 1)};
    }
    for (const Region& nested : node.regions) visit(nested);
  }

  void visit(const Region& region) {
    for (const Node* node : region.body) visit(*node);
  }

  NodeMap<ValueRange>& ranges_;
  NodeMap<std::array<ValueRange, 2>>& operands_;
  NodeMap<bool> entered_;
  std::vector<std::pair<Value, ValueRange>> restricted_;  // with the ranges that they had before
};

ValueRanges::ValueRanges(const Graph& graph) : ranges_(graph), operands_(graph) {
  const Finder finder(graph, *this);
}

}  // namespace taichi_lite::analysis
