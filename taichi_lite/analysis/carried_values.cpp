#include "taichi_lite/analysis/carried_values.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;
using Role = CarriedValue::Role;

// Each takes a walk over the loop, and more would not stay in registers.
constexpr std::size_t most_carried = 33;

std::optional<AtomicOp> reduction_by(const Node& node) {
  const bool may_regroup = !is_float(node.dtype()) || (node.fast && !is_half(node.dtype()));
  switch (node.op) {
    case Op::add:
    case Op::sub: return may_regroup ? std::optional(AtomicOp::add) : std::nullopt;
    // A partial product of floats can overflow where the whole does not.
    case Op::mul: return is_float(node.dtype()) ? std::nullopt : std::optional(AtomicOp::mul);
    case Op::min:
    case Op::ordered_min: return AtomicOp::min;
    case Op::max:
    case Op::ordered_max: return AtomicOp::max;
    case Op::bit_and: return AtomicOp::bit_and;
    case Op::bit_or: return AtomicOp::bit_or;
    case Op::bit_xor: return AtomicOp::bit_xor;
    default: return std::nullopt;
  }
}

// Follows a carried value through the body. Each value that depends on it has to be that value,
// combined with others by one operation.
class ReductionChain {
 public:
  ReductionChain(const Loop& loop, std::size_t position) : links_{loop.carried()[position]} {
    bool holds = follow(loop.body());
    for (std::size_t k = 0; k < loop.next().size(); ++k)
      holds = holds && has(loop.next()[k]) == (k == position);
    if (!holds) op_.reset();
  }

  [[nodiscard]] std::optional<AtomicOp> op() const { return op_; }

 private:
  [[nodiscard]] bool has(Value value) const { return links_.contains(value); }

  // Where control flow chooses between values, either all are links or none is.
  bool join(Value chosen, const Values& choices) {
    const auto count = std::ranges::count_if(choices, [&](Value each) { return has(each); });
    if (count > 0) links_.insert(chosen);
    return count == 0 || count == std::ssize(choices);
  }

  bool follow_arithmetic(const Node& node) {
    if (node.op == Op::select) {
      const Select select(node);
      return !has(select.condition()) && join(&node, {select.if_true(), select.if_false()});
    }
    const auto count = std::ranges::count_if(node.operands, [&](Value each) { return has(each); });
    if (count == 0) return true;
    const std::optional<AtomicOp> op = reduction_by(node);
    if (count > 1 || !op || (op_ && op != op_) || (node.op == Op::sub && has(node.right())))
      return false;
    op_ = op;
    links_.insert(&node);
    return true;
  }

  bool follow_branch(const Node& node) {
    const Branch branch(node);
    bool holds = !has(branch.condition()) && follow(branch.if_true()) && follow(branch.if_false());
    for (std::size_t k = 0; holds && k < node.results.size(); ++k)
      holds = join(node.results[k], {branch.if_true().yields[k], branch.if_false().yields[k]});
    return holds;
  }

  bool follow_loop(const Node& node) {
    const Loop loop(node);
    for (std::size_t k = 0; k < loop.carried().size(); ++k) {
      if (has(loop.initial()[k])) links_.insert(loop.carried()[k]);
    }
    bool holds = follow(loop.body());
    for (std::size_t k = 0; k < loop.carried().size(); ++k)
      holds = holds && has(loop.next()[k]) == has(loop.carried()[k]);
    for (std::size_t k = 0; holds && k < node.results.size(); ++k) {
      Values given;
      for (const Node* exit : loop.body().body) {
        if (exit->op == Op::exit_if) given.push_back(Exit(*exit).results()[k]);
      }
      holds = join(node.results[k], given);
    }
    return holds;
  }

  bool follow(const Region& region) {
    return std::ranges::all_of(region.body, [&](const Node* node) {
      if (node->category() == Category::arithmetic) return follow_arithmetic(*node);
      if (node->op == Op::branch) return follow_branch(*node);
      if (node->op == Op::loop) return follow_loop(*node);
      if (node->op == Op::exit_if) return !has(Exit(*node).condition());
      return node->regions.empty() &&
             std::ranges::none_of(node->operands, [&](Value each) { return has(each); });
    });
  }

  std::unordered_set<Value> links_;
  std::optional<AtomicOp> op_;
};

// Matches `if v < least: least, a, b = v, x, y`, under any further conditions. Nothing else may use
// the values that it changes.
class Extremum {
 public:
  Extremum(const Loop& loop, std::size_t position) : loop_(loop), positions_{position} {
    walk(loop.body(), [&](const Node& node) {
      for (const Value result : node.results) owner_[result] = &node;
    });
    find_dependents(loop.carried()[position]);
    Values next{loop.next()[position]};
    for (std::size_t k = 0; k < loop.next().size(); ++k) {
      if (k == position || !dependents_.contains(loop.next()[k])) continue;
      positions_.push_back(k);
      next.push_back(loop.next()[k]);
    }
    for (const std::size_t k : std::span(positions_).subspan(1)) find_dependents(loop.carried()[k]);
    bool holds = !escapes_ && match(next);
    for (std::size_t k = 0; k < loop.next().size(); ++k) {
      const bool is_member = std::ranges::count(positions_, k) > 0;
      holds = holds && is_member == dependents_.contains(loop.next()[k]);
    }
    if (!holds) op_.reset();
  }

  [[nodiscard]] std::optional<AtomicOp> op() const { return op_; }
  // The extremum's, and then those of its payloads.
  [[nodiscard]] const std::vector<std::size_t>& positions() const { return positions_; }

 private:
  [[nodiscard]] bool depends(Value value) const { return dependents_.contains(value); }

  void follow(const Region& region, bool is_own) {
    for (const Node* node : region.body) {
      const bool uses = std::ranges::any_of(node->operands, [&](Value v) { return depends(v); });
      if (node->category() == Category::arithmetic) {
        if (uses) dependents_.insert(node);
      } else if (uses && !(is_own && node->op == Op::exit_if)) {
        escapes_ = true;
      }
      for (const Region& nested : node->regions) {
        follow(nested, false);
        for (std::size_t k = 0; k < nested.yields.size(); ++k) {
          if (!depends(nested.yields[k])) continue;
          if (node->op == Op::branch) dependents_.insert(node->results[k]);
          escapes_ = escapes_ || node->op != Op::branch;
        }
      }
    }
  }

  void find_dependents(Value carried) {
    dependents_.insert(carried);
    follow(loop_.body(), true);
  }

  [[nodiscard]] bool is_unchanged(const Values& values) const {
    return std::ranges::equal(values, positions_, {}, {},
                              [&](std::size_t k) { return loop_.carried()[k]; });
  }

  // Whether the condition holds only if the candidate is strictly better than the extremum so far,
  // and otherwise does not depend on it.
  bool improves(Value condition, Value candidate) {
    if (condition->op == Op::bit_and) {
      const bool is_left = depends(condition->left());
      return is_left != depends(condition->right()) &&
             improves(is_left ? condition->left() : condition->right(), candidate);
    }
    if (condition->op != Op::less) return false;
    const Value held = loop_.carried()[positions_[0]];
    const AtomicOp op = condition->right() == held ? AtomicOp::min : AtomicOp::max;
    const Values expected = op == AtomicOp::min ? Values{candidate, held} : Values{held, candidate};
    if (condition->operands != expected || (op_ && op_ != op)) return false;
    op_ = op;
    return true;
  }

  // The values have to come from choices on one condition.
  bool match(const Values& values) {
    if (is_unchanged(values)) return true;
    Value condition = nullptr;
    Values if_true;
    Values if_false;
    for (const Value value : values) {
      const auto owner = owner_.find(value);
      Value own = nullptr;
      if (value->op == Op::select) {
        own = Select(*value).condition();
        if_true.push_back(Select(*value).if_true());
        if_false.push_back(Select(*value).if_false());
      } else if (owner != owner_.end() && owner->second->op == Op::branch) {
        const Branch branch(*owner->second);
        const Values& results = owner->second->results;
        const auto k =
            static_cast<std::size_t>(std::ranges::find(results, value) - results.begin());
        own = branch.condition();
        if_true.push_back(branch.if_true().yields[k]);
        if_false.push_back(branch.if_false().yields[k]);
      }
      if (own == nullptr || (condition != nullptr && own != condition)) return false;
      condition = own;
    }
    if (++choices_ > most_carried) return false;
    if (!depends(condition)) return match(if_true) && match(if_false);
    return std::ranges::none_of(if_true, [&](Value each) { return depends(each); }) &&
           is_unchanged(if_false) && improves(condition, if_true[0]);
  }

  Loop loop_;
  std::vector<std::size_t> positions_;
  std::unordered_map<Value, Value> owner_;  // of a result
  std::unordered_set<Value> dependents_;
  bool escapes_ = false;  // into a statement or a decision
  std::size_t choices_ = 0;
  std::optional<AtomicOp> op_;
};

}  // namespace

std::optional<std::vector<CarriedValue>> classify_carried_values(const Node& node) {
  const Loop loop(node);
  const std::optional<Counter> counter = find_fixed_counter(node);
  if (!counter || loop.carried().size() > most_carried || !has_one_exit(node)) {
    return std::nullopt;
  }
  std::vector<std::optional<CarriedValue>> found(loop.carried().size());
  for (std::size_t k = 0; k < found.size(); ++k) {
    if (found[k]) continue;
    if (loop.carried()[k] == counter->index) {
      found[k] = {Role::counter};
    } else if (const auto op = ReductionChain(loop, k).op()) {
      found[k] = {Role::reduction, *op};
    } else {
      const Extremum extremum(loop, k);
      const std::optional<AtomicOp> order = extremum.op();
      if (!order) continue;
      for (const std::size_t member : extremum.positions())
        found[member] = {member == k ? Role::extremum : Role::payload, *order, k};
    }
  }
  std::vector<CarriedValue> values;
  for (const std::optional<CarriedValue>& each : found) {
    if (!each) return std::nullopt;
    values.push_back(*each);
  }
  return values;
}

}  // namespace taichi_lite::analysis
