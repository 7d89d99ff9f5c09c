#include "taichi_lite/passes/math/estimate_quotients.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/math/estimates.h"
#include "taichi_lite/passes/math/floating_point.h"
#include "taichi_lite/passes/math/power.h"
#include "taichi_lite/passes/math/root_powers.h"
#include "taichi_lite/passes/math/rounding_needs.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using math::Factors;
using math::Quantity;

// Shared subexpressions would make an unbounded search of a sum exponential.
constexpr int longest_sum = 8;

bool is_single_or_double(const Node& node) {
  return is_float(node.dtype()) && !is_half(node.dtype());
}

bool is_quotient(const Node& node) { return node.op == Op::div && is_single_or_double(node); }

bool is_short_power(const Node& node) {
  return node.op == Op::pow && is_single_or_double(node) && math::has_shortcut(node.right());
}

// Brings out the roots and divisions of a power such as `x ** -1.5`, and makes one value of the two
// that `v[i] / v[i].norm()` loads.
class Preparer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (is_short_power(node)) {
      const Quantity base(builder(), mapped(node.left()), true);
      replace(&node, math::short_power(base, mapped(node.right())).value());
    } else if (node.op == Op::load) {
      Value& known = loads_[{node.buffer(), mapped(node.operands)}];
      if (known == nullptr) {
        copy(node);
        known = mapped(&node);
      }
      replace(&node, known);
    } else {
      if (!node.is_movable()) loads_.clear();
      copy(node);
    }
  }

  void rewrite_body(const Region& region) override {
    Rewriter::rewrite_body(region);
    loads_.clear();
  }

  // Those of the open region since its last other statement, by buffer and address.
  std::map<std::pair<int, Values>, Value> loads_;
};

// The least that a sum of squares and constants can be. Such a value is never -0.0.
std::optional<double> least_of(Value value, int depth = longest_sum) {
  if (value->is_constant()) {
    const double number = decode_float(value->dtype(), value->bits());
    return std::signbit(number) ? std::nullopt : std::optional(number);
  }
  if (value->op == Op::abs || (value->op == Op::mul && value->left() == value->right())) return 0;
  if (value->op != Op::add || depth == 0) return std::nullopt;
  const auto left = least_of(value->left(), depth - 1);
  const auto right = least_of(value->right(), depth - 1);
  return left && right ? std::max(left, right) : std::nullopt;
}

// A division as numerator / sqrt(radicand) ** exponent. A null numerator is 1.
struct RootQuotient {
  Value numerator;
  Value radicand;
  int exponent;
};

std::optional<RootQuotient> as_root_quotient(const Node& node) {
  const auto [x, has_root] = math::radicand_of(&node);
  if (!has_root) return std::nullopt;
  if (const auto whole = math::as_root_power(&node, x); whole && whole->exponent % 2 == -1)
    return RootQuotient{nullptr, x, -whole->exponent};
  if (const auto divisor = math::as_root_power(node.right(), x);
      divisor && divisor->exponent % 2 == 1)
    return RootQuotient{node.left(), x, divisor->exponent};
  return std::nullopt;
}

// Whether it is 1 / sqrt(x), with no other step that rounds.
bool is_inverse_root(const Node& node) {
  Value root = node.right();
  while (root->op == Op::abs || root->op == Op::select) root = root->operands.back();
  return root->op == Op::sqrt && node.left()->is_constant() &&
         node.left()->bits() == encode_float(node.dtype(), 1);
}

bool has_square_of(Value sum, Value component, int depth = longest_sum) {
  if (sum->op == Op::mul) return sum->left() == component && sum->right() == component;
  return sum->op == Op::add && depth > 0 && std::ranges::any_of(sum->operands, [&](Value term) {
           return has_square_of(term, component, depth - 1);
         });
}

// Whether it divides a vector's component by the length.
bool normalizes(const Node& node) {
  const Value length = node.right();
  return length->op == Op::sqrt && least_of(length->operand()) &&
         has_square_of(length->operand(), node.left());
}

// What is known of a task's divisions before any is changed.
class Survey {
 public:
  explicit Survey(const Graph& graph)
      : depths_(graph, 0),
        is_invariant_(graph, false),
        uses_(graph, 0),
        is_estimated_(graph, false) {
    visit(graph.root, 0);
  }

  [[nodiscard]] bool has_invariant_divisor(const Node& node) const { return is_invariant_[&node]; }
  [[nodiscard]] bool shares_divisor(const Node& node) const { return uses_[node.right()] > 1; }
  [[nodiscard]] bool is_estimated(Value radicand) const { return is_estimated_[radicand]; }

 private:
  void visit(const Region& region, int depth) {
    for (const Value argument : region.arguments) depths_[argument] = depth;
    for (const Node* node : region.body) {
      for (const Value operand : node->operands)
        depths_[node] = std::max(depths_[node], depths_[operand]);
      if (!node->is_movable()) depths_[node] = depth;
      for (const Value result : node->results) depths_[result] = depth;
      for (const Region& nested : node->regions)
        visit(nested, node->op == Op::branch ? depth : depth + 1);
      if (!is_quotient(*node) || !node->fast) continue;
      if (const auto quotient = as_root_quotient(*node)) {
        is_estimated_[quotient->radicand] = true;
      } else {
        ++uses_[node->right()];
        is_invariant_[node] = depths_[node->right()] < depth;
      }
    }
  }

  NodeMap<int> depths_;  // of the innermost loop in which a value changes
  NodeMap<bool> is_invariant_;
  NodeMap<int> uses_;  // as a divisor
  NodeMap<bool> is_estimated_;
};

constexpr std::string_view by_root = "divides by a root through the GPU's estimate";

class QuotientEstimator : public Rewriter {
 public:
  QuotientEstimator(const Graph& graph, const RoundingNeeds& needs)
      : Rewriter(graph), needs_(needs), survey_(graph) {}

  void explain(std::vector<Remark>& remarks) const {
    for (const auto& [location, text] : changed_) remarks.push_back({location, std::string(text)});
  }

 private:
  void rewrite(const Node& node) override {
    // The formulas rely on each operation rounding as written.
    builder().set_fast_math(false);
    std::optional<Quantity> estimate;
    if (is_quotient(node)) {
      estimate = node.fast ? estimate_term(node) : estimate_closely(node);
    } else if (node.op == Op::sqrt && node.fast && survey_.is_estimated(node.operand())) {
      estimate = math::estimated_root(bounded(node.operand()));
    }
    builder().set_fast_math(node.fast);
    estimate ? replace(&node, estimate->value()) : copy(node);
  }

  Quantity quantity(Value value) { return {builder(), mapped(value), true}; }
  math::Bounded bounded(Value value) { return {quantity(value), least_of(value)}; }

  std::optional<Quantity> estimate_term(const Node& node) {
    if (const auto quotient = as_root_quotient(node)) {
      changed_.emplace(node.location, by_root);
      const auto divisor = math::as_root_power(node.right(), quotient->radicand);
      const Factors factors =
          math::inverse_root_factors(bounded(quotient->radicand), quotient->exponent,
                                     divisor && divisor->exponent == quotient->exponent);
      return product(quotient->numerator, with_written_limits(factors, node, *quotient));
    }
    const bool is_invariant = survey_.has_invariant_divisor(node);
    if (!is_invariant && !survey_.shares_divisor(node)) return std::nullopt;
    changed_.emplace(node.location, "divides through one shared reciprocal");
    return product(node.left(), math::reciprocal_factors(quantity(node.right()), is_invariant));
  }

  std::optional<Quantity> estimate_closely(const Node& node) {
    const auto quotient = as_root_quotient(node);
    if (!quotient || needs_.reaches_integer(node)) return std::nullopt;
    const bool is_inverse = is_inverse_root(node);
    if (!is_inverse && !normalizes(node)) return std::nullopt;
    changed_.emplace(node.location, by_root);
    const math::Bounded x = bounded(quotient->radicand);
    if (!is_inverse) return math::normalized(quantity(node.left()), x);
    return with_written_limits({math::rounded_inverse_root(x), x.value.real(1)}, node, *quotient)
        .first;
  }

  // Only the last multiplication is fast, so that it fuses with its sum.
  Quantity product(Value numerator, Factors factors) {
    if (numerator != nullptr) {
      const bool has_one_factor = factors.second.value() == factors.second.real(1).value();
      factors = has_one_factor ? Factors{quantity(numerator), factors.first}
                               : Factors{quantity(numerator) * factors.first, factors.second};
    }
    builder().set_fast_math(true);
    return factors.first * factors.second;
  }

  // Equal powers differ at the zeros and infinities: at -0.0, `x * sqrt(x)` is 0.0 and
  // `sqrt(x) ** 3` is -0.0. The factors are those of the second form.
  Factors with_written_limits(Factors factors, const Node& node, const RootQuotient& quotient) {
    const Quantity x = quantity(quotient.radicand);
    const bool is_whole = quotient.numerator == nullptr;
    for (const double limit : {0.0, -0.0, math::infinity, -math::infinity}) {
      if (std::signbit(limit) && least_of(quotient.radicand)) continue;
      const double power =
          math::evaluate_at(is_whole ? &node : node.right(), quotient.radicand, limit);
      const double written = is_whole ? power : 1 / power;
      const double usual = 1 / std::sqrt(limit);
      if (std::isnan(usual) ? std::isnan(written) : written == usual) continue;
      const Quantity is_there = equal(to_bits(x), bits_of(x, limit));
      factors = {select(is_there, written, factors.first), select(is_there, 1.0, factors.second)};
    }
    return factors;
  }

  const RoundingNeeds& needs_;
  Survey survey_;
  std::set<std::pair<int, std::string_view>> changed_;  // by location
};

bool may_change(const Node& node) {
  return is_short_power(node) ||
         (is_quotient(node) && (node.fast || math::radicand_of(&node).has_root));
}

}  // namespace

void estimate_quotients(Kernel& kernel, Variant variant) {
  const auto has = [](const Task& task, auto predicate) {
    return std::ranges::any_of(task.graph->nodes, predicate);
  };
  if (std::ranges::none_of(kernel.tasks, [&](const Task& task) { return has(task, may_change); }))
    return;
  std::vector<Need> of_buffers(kernel.buffers.size());
  for (Task& task : std::views::reverse(kernel.tasks)) {
    if (has(task, may_change)) task.graph = Preparer(*task.graph).run();
    const RoundingNeeds needs(kernel, *task.graph, variant, OtherSums::as_written, of_buffers);
    if (!has(task, may_change)) continue;
    const auto source = task.graph;
    QuotientEstimator estimator(*source, needs);
    task.graph = estimator.run();
    estimator.explain(task.remarks);
  }
}

}  // namespace taichi_lite::passes
