#include "taichi_lite/analysis/flat_index.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/linear_form.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Shared subexpressions would make an unbounded search exponential.
constexpr int depth_limit = 10;
constexpr std::int64_t factor_limit = std::int64_t{1} << 31;

// A positive constant times values that are the same in every iteration.
struct Stride {
  std::int64_t factor = 1;
  std::multiset<Value> lengths;

  [[nodiscard]] Stride times(Value value, int depth) const {
    if (value->op == Op::mul && depth < depth_limit)
      return times(value->left(), depth + 1).times(value->right(), depth + 1);
    Stride product = *this;
    const std::int64_t constant = value->integer().value_or(0);
    if (constant > 0 && constant < factor_limit && factor < factor_limit) {
      product.factor *= constant;
    } else {
      product.lengths.insert(value);
    }
    return product;
  }
};

struct Summand {
  Value index;
  Stride stride;
};

// The `i` of an index that runs over `range(start[i], start[i + 1])`, whose segments lie side by
// side.
Value segment_number(const Bounds& range) {
  const auto& [begin, end] = range;
  if (begin->op != Op::load || end->op != Op::load) return nullptr;
  const LogicalAccess start(*begin);
  const LogicalAccess next(*end);
  if (start.buffer() != next.buffer() || start.indices().size() != 1 ||
      start.component() != next.component())
    return nullptr;
  LinearForm step = linear_form(next.index(0), 32);
  step.add(linear_form(start.index(0), 32), -1);
  return step.terms.empty() && step.constant == 1 ? start.index(0) : nullptr;
}

class Expansion {
 public:
  Expansion(Value position, const IndexFacts& facts) : facts_(facts) { add(position, {}, 0); }

  // From the shortest stride up.
  std::vector<Summand> take() {
    std::ranges::sort(summands_, {}, [](const Summand& each) {
      return std::pair(each.stride.lengths.size(), each.stride.factor);
    });
    return std::move(summands_);
  }

 private:
  void add(Value value, const Stride& stride, int depth) {
    if (facts_.is_invariant(value)) return;
    if (depth == depth_limit || !add_operands(value, stride, depth + 1))
      summands_.push_back({value, stride});
  }

  bool add_operands(Value value, const Stride& stride, int depth) {
    const Values& x = value->operands;
    const bool keeps_value = value->op == Op::cast && is_integer(value->operand_type()) &&
                             is_integer(value->dtype()) && bit_width(value->dtype()) >= 32;
    if (value->op == Op::add || value->op == Op::sub || value->op == Op::neg || keeps_value) {
      for (const Value operand : x) add(operand, stride, depth);
      return true;
    }
    for (std::size_t side = 0; value->op == Op::mul && side < 2; ++side) {
      if (!facts_.is_invariant(x[side])) continue;
      add(x[1 - side], stride.times(x[side], 0), depth);
      return true;
    }
    // An index in `range(begin, begin + 8)` is `begin` plus one of eight steps.
    const auto range = facts_.ranges.find(value);
    if (range != facts_.ranges.end() && segment_number(range->second) == nullptr)
      add(range->second.begin, stride, depth);
    return false;
  }

  const IndexFacts& facts_;
  std::vector<Summand> summands_;
};

// Whether all the steps of one index together stay short of one step of the next.
bool fits_below(const Summand& inner, const Stride& outer, const IndexFacts& facts) {
  const auto range = facts.ranges.find(inner.index);
  if (range == facts.ranges.end() || !std::ranges::includes(outer.lengths, inner.stride.lengths))
    return false;
  Values extra;
  std::ranges::set_difference(outer.lengths, inner.stride.lengths, std::back_inserter(extra));
  const std::int64_t ratio = outer.factor / inner.stride.factor;
  if (extra.size() > 1 || ratio >= factor_limit) return false;
  LinearForm room = extra.empty() ? LinearForm{.constant = ratio} : LinearForm{};
  if (!extra.empty()) room.add(linear_form(extra[0], 32), ratio);
  room.add(linear_form(range->second.end, 32), -1);
  room.add(linear_form(range->second.begin, 32));
  return room.terms.empty() && room.constant >= 0;
}

}  // namespace

void deduce_indices(Value position, std::int64_t spread, const IndexFacts& facts,
                    std::set<Value>& known) {
  const std::vector<Summand> summands = Expansion(position, facts).take();
  // A length that is known only at run time may be zero.
  if (summands.empty() || !summands[0].stride.lengths.empty()) return;
  if (summands[0].stride.factor <= spread) return;
  for (std::size_t k = 1; k < summands.size(); ++k) {
    if (!fits_below(summands[k - 1], summands[k].stride, facts)) return;
  }
  for (const Summand& summand : summands) {
    const auto range = facts.ranges.find(summand.index);
    if (!known.insert(summand.index).second || range == facts.ranges.end()) continue;
    if (const Value number = segment_number(range->second)) deduce_indices(number, 0, facts, known);
  }
}

}  // namespace taichi_lite::analysis
