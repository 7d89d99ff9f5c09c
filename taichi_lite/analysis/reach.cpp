#include "taichi_lite/analysis/reach.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/element.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Whether the loop adds a nonzero constant to this argument in each trip.
bool is_counter(const Region& body, std::size_t position) {
  const Value next = body.yields[position];
  return next->op == Op::add && next->left() == body.arguments[position] &&
         next->right()->integer().value_or(0) != 0;
}

// Whether they are `x // n` and `x % n`, in any of the forms that the builder gives those.
bool are_quotient_and_remainder(const Node& quotient, const Node& remainder) {
  if (quotient.op == Op::shift_right && remainder.op == Op::bit_and) {
    const std::int64_t count = quotient.right()->integer().value_or(-1);
    return count >= 0 && count < 62 &&
           remainder.right()->integer() == (std::int64_t{1} << count) - 1 &&
           quotient.left() == remainder.left();
  }
  return ((quotient.op == Op::floor_div && remainder.op == Op::floor_mod) ||
          (quotient.op == Op::div && remainder.op == Op::rem)) &&
         quotient.operands == remainder.operands;
}

// `left - right`, if that is a constant.
std::optional<std::int64_t> distance(Value left, Value right) {
  LinearForm difference = linear_form(left, 32);
  difference.add(linear_form(right, 32), -1);
  return difference.terms.empty() ? std::optional(difference.constant) : std::nullopt;
}

}  // namespace

Reach::Reach(const Kernel& kernel, const Graph& graph, Variant variant)
    : loop_(parallel_loop(graph)),
      accesses_(kernel, loop_.regions[0], variant),
      same_(graph, nullptr),
      axes_(graph, 0),
      counted_(graph, false),
      conditions_(graph),
      guards_(graph),
      inner_loop_(graph, nullptr) {
  const Region& body = loop_.regions[0];
  for (std::size_t axis = 0; axis < body.arguments.size(); ++axis) {
    if (static_extent(loop_, axis).value_or(2) > 1)
      all_axes_ |= axes_[body.arguments[axis]] = Axes{1} << std::min<std::size_t>(axis, 63);
    ranges_[body.arguments[axis]] = Parallel(loop_).bounds(axis);
  }
  number_values();
  find_axes(body);
  find_guards(body, {}, nullptr);
}

// The builder numbers arithmetic, but `x[b[i]] = x[b[i]] + 1` still loads `b[i]` twice.
void Reach::number_values() {
  std::map<std::tuple<Op, DType, int, int, Values>, Value> first;
  int stretch = 0;  // of code in which the iteration changes no memory
  walk(loop_.regions[0], [&](const Node& node) {
    if (changes_memory(node) || deactivates(node) || node.op == Op::loop) ++stretch;
    if (node.category() != Category::arithmetic && node.op != Op::load) return;
    if (node.op == Op::floor_mod || node.op == Op::rem || node.op == Op::bit_and)
      dividends_.insert(node.left());
    Values operands = node.operands;
    for (Value& operand : operands) operand = first_equal(operand);
    const int when = node.op == Op::load && !accesses_.is_read_only(node.buffer()) ? stretch : -1;
    same_[&node] =
        first
            .try_emplace({node.op, node.dtype(), node.subject.number, when, std::move(operands)},
                         &node)
            .first->second;
  });
}

Reach::Axes Reach::axes_of(std::span<const Value> values) const {
  Axes all = 0;
  for (const Value value : values) all |= axes_[value];
  return all;
}

void Reach::find_axes_of_loop(const Node& loop) {
  const Region& body = loop.regions[0];
  const auto carry = [&](const Values& values) {
    bool changed = false;
    for (std::size_t k = 0; k < values.size(); ++k) {
      Axes& held = axes_[body.arguments[k]];
      changed = changed || (axes_[values[k]] & ~held) != 0;
      held |= axes_[values[k]];
      counted_[body.arguments[k]] = true;
    }
    return changed;
  };
  carry(Loop(loop).initial());
  do {
    find_axes(body);
  } while (carry(body.yields));
  for (const Node* exit : body.body) {
    if (exit->op != Op::exit_if) continue;
    for (const Value result : loop.results) {
      axes_[result] |= axes_of(exit->operands);
      counted_[result] = true;
    }
  }
}

void Reach::find_axes(const Region& region) {
  const auto is_counted = [&](Value value) { return counted_[value]; };
  for (const Node* node : region.body) {
    if (node->op == Op::loop) {
      find_axes_of_loop(*node);
      continue;
    }
    const bool is_unknown =
        is_tree_op(*node) || (is_access(*node) && !accesses_.is_read_only(node->buffer()));
    axes_[node] = is_unknown ? all_axes_ : axes_of(node->operands);
    counted_[node] = is_unknown || std::ranges::any_of(node->operands, is_counted);
    for (const Region& side : node->regions) {
      find_axes(side);
      for (std::size_t k = 0; k < side.yields.size(); ++k) {
        const Value result = node->results[k];
        axes_[result] |= axes_[node] | axes_[side.yields[k]];
        counted_[result] = counted_[result] || counted_[node] || counted_[side.yields[k]];
      }
    }
  }
}

Reach::Condition Reach::meaning_of(const Node& condition) const {
  const Condition first = conditions_[condition.operands.front()];
  const Condition last = conditions_[condition.operands.back()];
  if (condition.op == Op::bit_not) return {first.if_false, first.if_true};
  if (condition.op == Op::bit_and) return {.if_true = first.if_true | last.if_true};
  if (condition.op == Op::bit_or) return {.if_false = first.if_false | last.if_false};
  if (condition.op != Op::equal && condition.op != Op::not_equal) return {};
  if (is_float(condition.left()->dtype())) return {};
  LinearForm difference = linear_form(condition.left(), 32);
  difference.add(linear_form(condition.right(), 32), -1);
  Guard guard;
  for (const Value index : loop_.regions[0].arguments) {
    if (difference.take(index) != 0) guard.tied |= axes_[index];
  }
  bool is_fixed = std::has_single_bit(guard.tied);
  for (const auto& [term, factor] : difference.terms) {
    guard.tied &= ~axes_[term];
    is_fixed = is_fixed && is_invariant(term);
  }
  if (is_fixed) guard.fixed = guard.tied;
  return condition.op == Op::equal ? Condition{.if_true = guard} : Condition{.if_false = guard};
}

void Reach::find_guards(const Region& region, Guard guard, const Node* inner_loop) {
  for (const Node* node : region.body) {
    guards_[node] = guard;
    inner_loop_[node] = inner_loop;
    if (node->category() == Category::arithmetic && node->dtype() == DType::u1) {
      conditions_[node] = meaning_of(*node);
    } else if (node->op == Op::branch) {
      const Branch branch(*node);
      const Condition test = conditions_[branch.condition()];
      find_guards(branch.if_true(), guard | test.if_true, inner_loop);
      find_guards(branch.if_false(), guard | test.if_false, inner_loop);
      // A lazy `and` is a branch whose second side gives false.
      for (std::size_t k = 0; k < node->results.size(); ++k) {
        const Value otherwise = branch.if_false().yields[k];
        if (otherwise != branch.condition() && otherwise->integer() != 0) continue;
        conditions_[node->results[k]].if_true =
            test.if_true | conditions_[branch.if_true().yields[k]].if_true;
      }
    } else if (node->op == Op::loop) {
      if (const auto counter = find_counter(*node))
        ranges_[counter->index] = {counter->begin, counter->end};
      find_guards(node->regions[0], guard, node);
    }
  }
}

Values Reach::address(const Node& access) const {
  const auto written = LogicalAccess(access).address();
  Values parts(written.begin(), written.end());
  for (Value& part : parts) part = first_equal(part);
  return parts;
}

bool Reach::tell_iterations_apart(const Values& accesses) const {
  const Values parts = address(*accesses[0]);
  std::vector<std::optional<std::int64_t>> lowest(parts.size(), 0);
  std::vector<std::int64_t> highest(parts.size(), 0);
  // The axes whose index is known. Two accesses may stand under `i == 0` and `i == 1`.
  Axes settled = accesses.size() == 1 ? guards_[accesses[0]].fixed : 0;
  for (const Value access : accesses) {
    const Values others = address(*access);
    for (std::size_t k = 0; k < parts.size(); ++k) {
      const std::optional<std::int64_t> offset = distance(others[k], parts[k]);
      lowest[k] = std::min(lowest[k], offset);
      highest[k] = std::max(highest[k], offset.value_or(0));
    }
  }
  // Once `i` is known, `2 * j + i % 2` tells `j`.
  const IndexFacts facts{
      ranges_, [&](Value value) { return (axes_[value] & ~settled) == 0 && !counted_[value]; }};
  for (std::size_t round = 0; round < parts.size() && settled != all_axes_; ++round) {
    std::set<Value> known;
    for (std::size_t k = 0; k < parts.size(); ++k) {
      if (!lowest[k]) continue;
      deduce_indices(parts[k], highest[k] - *lowest[k], facts, known);
      for (std::size_t other = 0; other < parts.size(); ++other) {
        if (lowest[k] == highest[k] && lowest[other] == highest[other] &&
            are_quotient_and_remainder(*parts[k], *parts[other]) && is_invariant(parts[k]->right()))
          deduce_indices(parts[k]->left(), 0, facts, known);
      }
    }
    for (const Value index : loop_.regions[0].arguments) {
      if (known.contains(index)) settled |= axes_[index];
    }
  }
  return settled == all_axes_;
}

bool Reach::are_own(const Values& accesses) const {
  // What a border's iterations do, as under `if i == 0`, is taken to concern the border alone.
  Values inner = accesses;
  std::erase_if(inner, [&](Value access) {
    return guards_[access].fixed != 0 && tell_iterations_apart({access});
  });
  return inner.empty() || tell_iterations_apart(inner);
}

// Whether it is a loop index over a constant, and nothing looks at the remainder.
bool Reach::is_coarse(Value index) const {
  const bool divides =
      index->op == Op::floor_div || index->op == Op::div || index->op == Op::shift_right;
  return divides && index->right()->is_constant() &&
         std::ranges::count(loop_.regions[0].arguments, index->left()) > 0 &&
         !dividends_.contains(index->left());
}

bool Reach::is_plainly_shared(const Node& access) const {
  Values parts = address(access);
  const bool is_constant = std::ranges::all_of(parts, [&](Value v) { return is_invariant(v); });
  std::erase_if(parts, [&](Value part) { return is_coarse(part); });
  const Guard guard = guards_[&access];
  return (axes_of(parts) | (is_constant ? guard.fixed : guard.tied)) != all_axes_;
}

bool Reach::excludes(Value index, Value constant) const {
  const auto range = ranges_.find(index);
  if (range == ranges_.end() || !constant->is_constant()) return false;
  const auto& [begin, end] = range->second;
  return (begin->is_constant() && constant->integer() < begin->integer()) ||
         (end->is_constant() && constant->integer() >= end->integer());
}

bool Reach::are_apart(const Node& first, const Node& second) const {
  return !std::ranges::equal(address(first), address(second), [](Value left, Value right) {
    return distance(left, right).value_or(0) == 0;
  });
}

// Whether the access names another element in each trip of the inner loops around it.
bool Reach::moves_on(const Node& access) const {
  std::set<Value> known;
  for (const Value part : address(access)) {
    // Terms that the inner loops leave alone only shift the sequence.
    LinearForm form = linear_form(part, 32);
    std::erase_if(form.terms, [&](const auto& term) { return !counted_[term.first]; });
    if (form.terms.size() == 1) known.insert(form.terms[0].first);
  }
  for (const Node* loop = inner_loop_[&access]; loop != nullptr; loop = inner_loop_[loop]) {
    const Region& body = loop->regions[0];
    bool is_told = false;
    for (std::size_t k = 0; k < body.arguments.size(); ++k)
      is_told = is_told || (known.contains(body.arguments[k]) && is_counter(body, k));
    if (!is_told) return false;
  }
  return true;
}

bool Reach::is_only_update(const Node& access) const {
  // Each access is compared with every other.
  constexpr std::size_t most_accesses = 512;
  const Values& all = accesses_.to(access.buffer());
  if (all.size() > most_accesses || !moves_on(access)) return false;
  return std::ranges::all_of(all, [&](Value other) {
    if (other == &access) return true;
    // A constant distance says nothing about the element that another trip names.
    if (inner_loop_[&access] == nullptr) return are_apart(access, *other);
    return differ_in_a_constant(address(access), address(*other));
  });
}

}  // namespace taichi_lite::analysis
