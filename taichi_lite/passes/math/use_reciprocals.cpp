#include "taichi_lite/passes/math/use_reciprocals.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/math/floating_point.h"
#include "taichi_lite/passes/math/root_powers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using math::Quantities;
using math::Quantity;

bool may_change(const Node& node) {
  return (node.op == Op::div || node.op == Op::sqrt) && node.fast && node.type.varying &&
         !is_half(node.dtype());
}

// sqrt(base) ** exponent, or the base itself for an exponent of 0.
struct Divisor {
  Value base = nullptr;
  int exponent = 0;

  auto operator<=>(const Divisor&) const = default;
};

// A node as numerator / divisor. A null numerator is 1.
struct Quotient {
  Value node = nullptr;
  Value numerator = nullptr;
  Divisor divisor;
};

// Quotients of one divisor whose numerators are all known before the first. One test serves them.
using Group = std::vector<Quotient>;

class Plan {
 public:
  Plan(const Graph& graph, const Target& target) : is_computed_(graph, false) {
    walk(graph.root, [&](const Node& node) {
      if (!may_change(node) || node.op != Op::div) return;
      const math::Radicand radicand = math::radicand_of(&node);
      if (radicand.has_root && radicand.value->type.varying &&
          math::can_estimate_roots(node.dtype(), target))
        add_root_quotient(node, radicand.value);
    });
    // These gain only from an estimate that is there anyway.
    walk(graph.root, [&](const Node& node) {
      if (!may_change(node) || quotients_.contains(&node)) return;
      const Value radicand = math::radicand_of(node.operands.back()).value;
      if (node.op == Op::sqrt) {
        if (extremes_.contains(node.operand()))
          quotients_[&node] = {&node, node.operand(), {node.operand(), 1}};
      } else if (!extremes_.contains(radicand) || !add_root_quotient(node, radicand)) {
        quotients_[&node] = {&node, node.left(), {node.right(), 0}};
      }
    });
    mark_computed(graph.root);
    form_groups(graph.root);
  }

  [[nodiscard]] bool is_empty() const { return groups_.empty(); }
  // The rest is needed only where a radicand is out of range.
  [[nodiscard]] bool is_computed(const Node& node) const { return is_computed_[&node]; }
  [[nodiscard]] int extreme_of(Value radicand) const { return extremes_.at(radicand); }
  [[nodiscard]] const Group* group_from(const Node& first) const {
    const auto found = groups_.find(&first);
    return found == groups_.end() ? nullptr : &found->second;
  }

 private:
  bool add_root_quotient(const Node& node, Value radicand) {
    const auto add = [&](Value numerator, int exponent, int extreme) {
      quotients_[&node] = {&node, numerator, {radicand, exponent}};
      extremes_[radicand] = std::max(extremes_[radicand], extreme);
      return true;
    };
    if (const auto whole = math::as_root_power(&node, radicand); whole && whole->exponent < 0)
      return add(nullptr, -whole->exponent, whole->extreme);
    const auto divisor = math::as_root_power(node.right(), radicand);
    return divisor && divisor->exponent > 0 &&
           add(node.left(), divisor->exponent, divisor->extreme);
  }

  void mark_computed(const Region& region) {
    for (const Value value : region.yields) is_computed_[value] = true;
    for (const Node* node : std::views::reverse(region.body)) {
      if (!node->is_movable()) is_computed_[node] = true;
      if (!is_computed_[node]) continue;
      for (const Region& nested : node->regions) mark_computed(nested);
      if (const auto found = quotients_.find(node); found != quotients_.end()) {
        const Quotient& quotient = found->second;
        is_computed_[quotient.divisor.base] = true;
        if (quotient.numerator != nullptr) is_computed_[quotient.numerator] = true;
      } else {
        for (const Value operand : node->operands) is_computed_[operand] = true;
      }
    }
  }

  // Values are numbered in order of definition.
  static bool is_known_before(Value numerator, Value node) {
    return numerator == nullptr || numerator->category() == Category::leaf ||
           numerator->id < node->id;
  }

  void form_groups(const Region& region) {
    std::map<Divisor, Value> latest;  // the first node of each divisor's latest group
    for (const Node* node : region.body) {
      for (const Region& nested : node->regions) form_groups(nested);
      const auto found = quotients_.find(node);
      if (found == quotients_.end() || !is_computed_[node]) continue;
      const Quotient& quotient = found->second;
      Value& first = latest[quotient.divisor];
      if (first == nullptr || !is_known_before(quotient.numerator, first)) first = node;
      groups_[first].push_back(quotient);
    }
    for (const Node* node : region.body) {
      const Group* group = group_from(*node);
      if (group == nullptr || group->size() > 1) continue;
      // Its reciprocal would be a division as well.
      const Divisor divisor = group->front().divisor;
      if (divisor.exponent == 0 && divisor.base->type.varying) groups_.erase(node);
    }
  }

  std::unordered_map<Value, Quotient> quotients_;
  std::unordered_map<Value, int> extremes_;  // for each radicand whose root is estimated
  std::unordered_map<Value, Group> groups_;  // by the first node
  NodeMap<bool> is_computed_;
};

class QuotientRewriter : public Rewriter {
 public:
  QuotientRewriter(const Graph& graph, const Plan& plan, const Target& target)
      : Rewriter(graph), plan_(plan), target_(target), is_replaced_(graph, false) {}

  void explain(std::vector<Remark>& remarks) const {
    for (const auto& [location, is_root] : changed_) {
      remarks.push_back({location, is_root ? "divides by a root through a refined estimate"
                                           : "divides through one shared reciprocal"});
    }
  }

 private:
  struct Reciprocal {
    Quantity value;
    Quantity is_unfit;
  };

  void rewrite(const Node& node) override {
    if (const Group* group = plan_.group_from(node)) {
      rewrite_group(*group);
    } else if (plan_.is_computed(node) && !is_replaced_[&node]) {
      copy(node);
    }
  }

  Reciprocal reciprocal_of(Divisor divisor) {
    const Quantity x(builder(), mapped(divisor.base), target_.fused);
    if (divisor.exponent != 0) {
      return {math::inverse_root_power(x, divisor.exponent, target_),
              math::is_out_of_range(x, plan_.extreme_of(divisor.base))};
    }
    // The reciprocal of a subnormal may overflow, and that of a huge number lose digits. That of
    // zero, infinity or NaN gives the right products, and passes the test as a NaN.
    const Quantity inverse = 1.0 / x;
    return {inverse, abs(mul_add(x, inverse, -1.0)) > math::power_of_two(-x.fraction_bits())};
  }

  // The products come after the branch, where they can be fused into their sums.
  void rewrite_group(const Group& group) {
    GraphBuilder& b = builder();
    changed_.emplace(b.location(), group.front().divisor.exponent != 0);
    b.set_fast_math(false);
    const Reciprocal reciprocal = reciprocal_of(group.front().divisor);
    const Quantity unfit = reciprocal.is_unfit;
    const Quantity one = reciprocal.value.real(1);
    Quantities usual;  // the first factor of each quotient, then the second factor of all
    for (const Quotient& quotient : group) {
      usual.push_back(quotient.numerator != nullptr ? one.with(mapped(quotient.numerator))
                                                    : reciprocal.value);
    }
    usual.push_back(reciprocal.value);
    const Quantities factors = unless(unfit.with(b.any_lane(unfit.value())), usual, [&] {
      Quantities as_written;
      for (std::size_t k = 0; k < group.size(); ++k)
        as_written.push_back(select(unfit, one.with(recompute(group[k].node)), usual[k]));
      as_written.push_back(select(unfit, one, reciprocal.value));
      return as_written;
    });
    b.set_fast_math(true);
    for (std::size_t k = 0; k < group.size(); ++k) {
      const Quantity second = group[k].numerator != nullptr ? factors.back() : one;
      replace(group[k].node, (factors[k] * second).value());
      is_replaced_[group[k].node] = true;
    }
  }

  const Plan& plan_;
  const Target& target_;
  NodeMap<bool> is_replaced_;
  std::set<std::pair<int, bool>> changed_;  // locations, and whether the divisor is a root
};

}  // namespace

void use_reciprocals(Kernel& kernel, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (std::ranges::none_of(task.graph->nodes, may_change)) continue;
    const Plan plan(*task.graph, target);
    if (plan.is_empty()) continue;
    QuotientRewriter rewriter(*task.graph, plan, target);
    task.graph = rewriter.run();
    rewriter.explain(task.remarks);
  }
}

}  // namespace taichi_lite::passes
