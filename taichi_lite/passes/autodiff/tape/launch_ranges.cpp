#include "taichi_lite/passes/autodiff/tape/launch_ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

constexpr double exact_limit = 0x1p52;

Range range_of(DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return {-infinity, infinity};
  const double count = std::ldexp(1, bit_width(type));
  return is_signed_integer(type) ? Range{-count / 2, (count / 2) - 1} : Range{0, count - 1};
}

// A result outside its type has wrapped, and a huge one may have been rounded.
Range checked(Range range, DType type) {
  const Range all = range_of(type);
  const bool fits =
      range.low >= std::max(all.low, -exact_limit) && range.high <= std::min(all.high, exact_limit);
  return fits ? range : all;
}

Range exactly(DType type, Bits bits) {
  bits &= bit_mask(type);
  const double value =
      is_float(type) ? decode_float(type, bits) : static_cast<double>(decode_integer(type, bits));
  return {value, value};
}

Range hull(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

// For a function that only rises or only falls with each operand.
template <typename Function>
Range at_corners(Range a, Range b, const Function& function) {
  const auto [low, high] = std::minmax({function(a.low, b.low), function(a.low, b.high),
                                        function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

std::optional<Range> folded(const Node& node, std::span<const Range> operands) {
  const Folder fold = info(node.op).fold;
  if (fold == nullptr || !std::ranges::all_of(operands, &Range::is_exact)) return std::nullopt;
  const DType type = node.operand_type();
  std::vector<Bits> bits;
  for (const Range& operand : operands)
    bits.push_back(static_cast<Bits>(static_cast<std::int64_t>(operand.low)) & bit_mask(type));
  const std::optional<Bits> result = fold(type, bits);
  return result ? std::optional(exactly(node.dtype(), *result)) : std::nullopt;
}

std::optional<Range> of_division(Op op, Range a, Range b) {
  if (b.low <= 0) return std::nullopt;
  if (op == Op::floor_mod || (op == Op::rem && a.low >= 0)) return Range{0, b.high - 1};
  if (op == Op::rem) return Range{1 - b.high, b.high - 1};
  return at_corners(a, b, [&](double x, double y) {
    return op == Op::div ? std::trunc(x / y) : std::floor(x / y);
  });
}

double magnitude(Range range) { return std::max(-range.low, range.high); }

// Those of integers and floats alike, without rounding.
std::optional<Range> of_plain_arithmetic(Op op, Range a, Range b) {
  switch (op) {
    case Op::cast:
    case Op::index_cast: return a;
    case Op::neg: return Range{-a.high, -a.low};
    case Op::add: return at_corners(a, b, std::plus{});
    case Op::sub: return at_corners(a, b, std::minus{});
    case Op::mul: return at_corners(a, b, std::multiplies{});
    case Op::min: return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max: return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return std::nullopt;
  }
}

// As in `x[int(time / dt)]`. The kernel may round, fuse and reorder, so each result gets a margin.
std::optional<Range> of_floats(const Node& node, Range a, Range b) {
  constexpr double relative_margin = 0x1p-20;
  constexpr double underflow = 0x1p-120;
  if (magnitude(hull(a, b)) > exact_limit) return std::nullopt;
  const Range truncated{std::trunc(a.low), std::trunc(a.high)};
  if (bit_width(node.dtype()) < 32) return std::nullopt;
  if (!is_float(node.dtype())) return node.op == Op::cast ? std::optional(truncated) : std::nullopt;
  std::optional<Range> exact = of_plain_arithmetic(node.op, a, b);
  switch (node.op) {
    case Op::trunc: return truncated;
    case Op::floor: return Range{std::floor(a.low - underflow), std::floor(a.high + underflow)};
    case Op::ceil: return Range{std::ceil(a.low - underflow), std::ceil(a.high + underflow)};
    case Op::round:
    case Op::round_even: return Range{std::ceil(a.low - 0.5), std::floor(a.high + 0.5)};
    case Op::div:
      if (b.low > underflow) exact = at_corners(a, b, std::divides{});
      break;
    default: break;
  }
  if (!exact) return std::nullopt;
  const bool may_cancel = node.op == Op::add || node.op == Op::sub;
  const double scale = may_cancel ? magnitude(a) + magnitude(b) : magnitude(*exact);
  const double margin = (relative_margin * scale) + underflow;
  return Range{exact->low - margin, exact->high + margin};
}

std::optional<Range> of_arithmetic(const Node& node, std::span<const Range> operands) {
  const Range a = operands.front();
  const Range b = operands.back();
  if (node.op == Op::select)
    return a.is_exact() ? operands[a.low != 0 ? 1 : 2] : hull(operands[1], b);
  if (is_float(node.dtype()) || is_float(node.operand_type())) return of_floats(node, a, b);
  if (node.op == Op::cast || node.op == Op::index_cast) return a;
  if (const auto exact = folded(node, operands)) return exact;
  switch (node.op) {
    case Op::div:
    case Op::floor_div:
    case Op::rem:
    case Op::floor_mod: return of_division(node.op, a, b);
    default: return of_plain_arithmetic(node.op, a, b);
  }
}

std::optional<Range> of_load(const Node& load, std::span<const Range> operands,
                             const LaunchInputs& inputs) {
  if (!std::ranges::all_of(operands, &Range::is_exact)) return std::nullopt;
  std::vector<std::int64_t> address;
  for (const Range& index : operands) address.push_back(static_cast<std::int64_t>(index.low));
  const std::optional<double> value = inputs.read(load.buffer(), address);
  return value ? std::optional(Range{*value, *value}) : std::nullopt;
}

}  // namespace

// Lists the steps that lead to a value, each after its operands.
class LaunchRanges::Planner {
 public:
  Planner(const Kernel& kernel, const AccessOrder& order, std::vector<Step>& steps)
      : kernel_(kernel), order_(order), steps_(steps) {
    walk(kernel.tasks[0].graph->root, [&](const Node& node) { note_projections(node); });
  }

  std::size_t position_of(Value value) {
    if (const auto known = positions_.find(value); known != positions_.end()) return known->second;
    const auto [rule, operands] = definition_of(value);
    Step step{value, rule};
    for (const Value operand : operands) step.operands.push_back(position_of(operand));
    steps_.push_back(std::move(step));
    return positions_[value] = steps_.size() - 1;
  }

 private:
  using Definition = std::pair<Rule, Values>;

  void note_projections(const Node& node) {
    if (node.op == Op::parallel) {
      const Parallel loop(node);
      for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
        projections_[loop.indices()[axis]] = {Rule::index, {loop.begin(axis), loop.end(axis)}};
      }
    } else if (node.op == Op::branch) {
      for (std::size_t k = 0; k < node.results.size(); ++k) {
        projections_[node.results[k]] = {
            Rule::between, {Branch(node).if_true().yields[k], Branch(node).if_false().yields[k]}};
      }
    } else if (node.op == Op::loop) {
      const LoopShape shape(node);
      if (const auto range = shape.exit() != nullptr ? shape.unit_range() : std::nullopt) {
        projections_[node.regions[0].arguments[range->counter]] = {
            Rule::between, {Loop(node).initial()[range->counter], range->end}};
      } else if (const auto counter = analysis::find_counter(node)) {
        projections_[counter->index] = {Rule::between, {counter->begin, counter->end}};
      }
    }
  }

  [[nodiscard]] Definition definition_of(Value value) const {
    if (const auto found = projections_.find(value); found != projections_.end())
      return found->second;
    if (value->op == Op::constant || value->op == Op::argument) return {Rule::leaf, {}};
    if (value->op == Op::load && !analysis::is_internal(kernel_.buffer(value->buffer())) &&
        order_.writes_before(*value).empty() && !order_.is_deactivated(value->buffer())) {
      return {Rule::load, value->operands};
    }
    if (value->category() == Category::arithmetic && !value->operands.empty())
      return {Rule::arithmetic, value->operands};
    return {Rule::unknown, {}};
  }

  const Kernel& kernel_;
  const AccessOrder& order_;
  std::vector<Step>& steps_;
  std::map<Value, Definition> projections_;
  std::map<Value, std::size_t> positions_;
};

LaunchRanges::LaunchRanges(const Kernel& kernel, const AccessOrder& order, const Values& values)
    : graph_(kernel.tasks[0].graph) {
  Planner planner(kernel, order, steps_);
  for (const Value value : values) outputs_.push_back(planner.position_of(value));
}

std::vector<Range> LaunchRanges::evaluate(const LaunchInputs& inputs) const {
  std::vector<Range> ranges;
  ranges.reserve(steps_.size());
  std::vector<Range> operands;
  for (const auto& [value, rule, positions] : steps_) {
    operands.clear();
    for (const std::size_t position : positions) operands.push_back(ranges[position]);
    std::optional<Range> range;
    switch (rule) {
      case Rule::unknown: break;
      case Rule::leaf:
        range = exactly(value->dtype(),
                        value->is_constant() ? value->bits() : inputs.arguments[value->bits()]);
        break;
      case Rule::arithmetic: range = of_arithmetic(*value, operands); break;
      case Rule::load: range = of_load(*value, operands, inputs); break;
      case Rule::between: range = hull(operands[0], operands[1]); break;
      case Rule::index:
        range = {operands[0].low, std::max(operands[0].low, operands[1].high - 1)};
        break;
    }
    ranges.push_back(range ? checked(*range, value->dtype()) : range_of(value->dtype()));
  }
  std::vector<Range> outputs;
  outputs.reserve(outputs_.size());
  for (const std::size_t position : outputs_) outputs.push_back(ranges[position]);
  return outputs;
}

}  // namespace taichi_lite::passes::autodiff
