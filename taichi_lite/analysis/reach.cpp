#include "taichi_lite/analysis/reach.h"

#include <algorithm>
#include <tuple>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Shared subexpressions would make an unbounded search exponential.
constexpr int depth_limit = 12;

// Whether the loop adds a nonzero constant to this argument in each trip.
bool is_counter(const Region& body, std::size_t position) {
  const Value next = body.yields[position];
  return next->op == Op::add && next->operands[0] == body.arguments[position] &&
         next->operands[1]->integer().value_or(0) != 0;
}

// Whether they are `x // n` and `x % n`, in any of the forms that the builder gives those.
bool are_quotient_and_remainder(const Node& quotient, const Node& remainder) {
  if (quotient.op == Op::shift_right && remainder.op == Op::bit_and) {
    const std::int64_t count = quotient.operands[1]->integer().value_or(-1);
    return count >= 0 && count < 62 &&
           remainder.operands[1]->integer() == (std::int64_t{1} << count) - 1 &&
           quotient.operands[0] == remainder.operands[0];
  }
  return ((quotient.op == Op::floor_div && remainder.op == Op::floor_mod) ||
          (quotient.op == Op::div && remainder.op == Op::rem)) &&
         quotient.operands == remainder.operands;
}

}  // namespace

Reach::Reach(const Kernel& kernel, const Graph& graph, Variant variant)
    : kernel_(kernel),
      loop_(parallel_loop(graph)),
      accesses_(kernel, loop_.regions[0], variant),
      same_(graph, nullptr),
      axes_(graph, 0),
      counted_(graph, false),
      conditions_(graph),
      fixed_(graph, 0),
      inner_loop_(graph, nullptr) {
  const Region& body = loop_.regions[0];
  for (std::size_t axis = 0; axis < body.arguments.size(); ++axis) {
    if (static_extent(loop_, axis).value_or(2) > 1)
      all_axes_ |= axes_[body.arguments[axis]] = Axes{1} << std::min<std::size_t>(axis, 63);
    if (loop_.operands[2 * axis]->integer() >= 0)
      ends_[body.arguments[axis]] = loop_.operands[(2 * axis) + 1];
  }
  number_values();
  find_axes(body);
  find_guards(body, 0, nullptr);
}

// The builder numbers arithmetic, but `x[b[i]] = x[b[i]] + 1` still loads `b[i]` twice.
void Reach::number_values() {
  std::map<std::tuple<Op, DType, int, Values>, Value> first;
  walk(loop_.regions[0], [&](const Node& node) {
    if (node.type.kind == Type::Kind::none || is_float(node.dtype())) return;
    if (node.category() != Category::arithmetic &&
        !(node.op == Op::load && accesses_.is_read_only(node.target)))
      return;
    Values operands = node.operands;
    for (Value& operand : operands) operand = same_[operand] != nullptr ? same_[operand] : operand;
    same_[&node] =
        first.try_emplace({node.op, node.dtype(), node.target, std::move(operands)}, &node)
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
  carry(loop.operands);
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
    const bool is_unknown = is_access(*node) && !accesses_.is_read_only(node->target);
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

Reach::Fixed Reach::fixed_by(const Node& condition) const {
  const Fixed first = conditions_[condition.operands.front()];
  const Fixed last = conditions_[condition.operands.back()];
  if (condition.op == Op::bit_not) return {first.if_false, first.if_true};
  if (condition.op == Op::bit_and) return {.if_true = first.if_true | last.if_true};
  if (condition.op == Op::bit_or) return {.if_false = first.if_false | last.if_false};
  if (condition.op != Op::equal && condition.op != Op::not_equal) return {};
  if (is_float(condition.operands[0]->dtype())) return {};
  LinearForm difference = linear_form(condition.operands[0], 32);
  difference.add(linear_form(condition.operands[1], 32), -1);
  Axes fixed = 0;
  for (const Value index : loop_.regions[0].arguments) {
    if (difference.take(index) != 0) fixed |= axes_[index];
  }
  for (const auto& [term, factor] : difference.terms) fixed &= ~axes_[term];
  return condition.op == Op::equal ? Fixed{.if_true = fixed} : Fixed{.if_false = fixed};
}

void Reach::find_guards(const Region& region, Axes fixed, const Node* inner_loop) {
  for (const Node* node : region.body) {
    fixed_[node] = fixed;
    inner_loop_[node] = inner_loop;
    if (node->category() == Category::arithmetic && node->dtype() == DType::u1) {
      conditions_[node] = fixed_by(*node);
    } else if (node->op == Op::branch) {
      const Fixed test = conditions_[node->operands[0]];
      find_guards(node->regions[0], fixed | test.if_true, inner_loop);
      find_guards(node->regions[1], fixed | test.if_false, inner_loop);
      // A lazy `and` is a branch whose second side gives false.
      for (std::size_t k = 0; k < node->results.size(); ++k) {
        const Value otherwise = node->regions[1].yields[k];
        if (otherwise != node->operands[0] && otherwise->integer() != 0) continue;
        conditions_[node->results[k]].if_true =
            test.if_true | conditions_[node->regions[0].yields[k]].if_true;
      }
    } else if (node->op == Op::loop) {
      find_guards(node->regions[0], fixed, node);
    } else if (node->op == Op::exit_if && node->operands[0]->op == Op::less_equal) {
      const Region& body = inner_loop->regions[0];
      const Values& test = node->operands[0]->operands;
      for (std::size_t k = 0; k < body.arguments.size(); ++k) {
        if (body.arguments[k] == test[1] && inner_loop->operands[k]->integer() >= 0 &&
            is_counter(body, k) && body.yields[k]->operands[1]->integer() > 0)
          ends_.emplace(test[1], test[0]);
      }
    }
  }
}

Values Reach::address(const Node& access) const {
  Values parts(access.operands.begin(),
               access.operands.begin() + kernel_.buffer(access.target).rank + 1);
  for (Value& part : parts) part = same_[part] != nullptr ? same_[part] : part;
  return parts;
}

// Whether 0 <= index < length.
bool Reach::is_within(Value index, Value length) const {
  const auto end = ends_.find(index);
  if (end == ends_.end()) return false;
  return end->second == length || (end->second->is_constant() && length->is_constant() &&
                                   end->second->integer() <= length->integer());
}

// Adds the value, and those that can be worked out from it.
void Reach::deduce(Value value, std::set<Value>& known, int depth) const {
  if (!known.insert(value).second || depth == depth_limit) return;
  const Values& x = value->operands;
  const auto follow = [&](Value operand) { deduce(operand, known, depth + 1); };
  if (value->op == Op::neg ||
      (value->op == Op::cast && is_integer(x[0]->dtype()) && bit_width(value->dtype()) >= 32)) {
    follow(x[0]);
  }
  if (value->op == Op::shift_left && x[1]->is_constant()) follow(x[0]);
  if (value->op != Op::add && value->op != Op::sub && value->op != Op::mul) return;
  for (std::size_t side = 0; side < 2; ++side) {
    const Value one = x[side];
    const Value other = x[1 - side];
    // A factor that is known only at run time may be zero.
    if (value->op == Op::mul ? other->is_constant() : is_invariant(other)) follow(one);
    if (value->op != Op::add || one->op != Op::mul) continue;
    // `row * length + column` tells both the row and the column.
    for (std::size_t factor = 0; factor < 2; ++factor) {
      if (!is_invariant(one->operands[factor]) || !is_within(other, one->operands[factor]))
        continue;
      follow(other);
      follow(one->operands[1 - factor]);
    }
  }
}

std::set<Value> Reach::deduce_from(const Node& access) const {
  const Values parts = address(access);
  std::set<Value> known;
  for (const Value part : parts) {
    deduce(part, known, 0);
    for (const Value other : parts) {
      if (are_quotient_and_remainder(*part, *other) && is_invariant(part->operands[1]))
        deduce(part->operands[0], known, 0);
    }
  }
  return known;
}

bool Reach::is_own(const Node& access) const {
  const std::set<Value> known = deduce_from(access);
  return std::ranges::all_of(loop_.regions[0].arguments, [&](Value index) {
    return known.contains(index) || (axes_[index] & ~fixed_[&access]) == 0;
  });
}

bool Reach::is_plainly_shared(const Node& access) const {
  return (axes_of(address(access)) | fixed_[&access]) != all_axes_;
}

bool Reach::are_apart(const Node& first, const Node& second) const {
  return !std::ranges::equal(address(first), address(second), [](Value left, Value right) {
    LinearForm difference = linear_form(left, 32);
    difference.add(linear_form(right, 32), -1);
    return !difference.terms.empty() || difference.constant == 0;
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
  const Values& all = accesses_.to(access.target);
  if (all.size() > most_accesses || !moves_on(access)) return false;
  return std::ranges::all_of(all, [&](Value other) {
    if (other == &access) return true;
    // A constant distance says nothing about the element that another trip names.
    if (inner_loop_[&access] == nullptr) return are_apart(access, *other);
    return !std::ranges::equal(address(access), address(*other), [](Value left, Value right) {
      return !left->is_constant() || !right->is_constant() || left->integer() == right->integer();
    });
  });
}

}  // namespace taichi_lite::analysis
