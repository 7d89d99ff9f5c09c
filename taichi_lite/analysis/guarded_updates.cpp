#include "taichi_lite/analysis/guarded_updates.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/element.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Selections may share their operands, so the ways through them can be exponentially many.
constexpr int most_steps = 1024;

// That a condition is true, or that it is false.
struct Fact {
  Value condition;
  bool holds;
};
using Facts = std::vector<Fact>;

// A selection, or a result of a branch.
struct Choice {
  Value condition;
  Value if_true;
  Value if_false;
};

// A value that a store may give the element, and all that has to hold for that.
struct Change {
  Value store;
  Value value;
  Facts facts;
};

// Finds what depends on the element's loads, through data and through control.
class Influence {
 public:
  Influence(const Graph& graph, const Values& accesses)
      : accesses_(accesses), influenced_(graph, false) {
    for (const Value access : accesses) influenced_[access] = access->op == Op::load;
    visit(parallel_loop(graph).regions[0], nullptr, false);
  }

  [[nodiscard]] bool reaches(Value value) const { return influenced_[value]; }
  // Whether it reaches no effect but the element's stores, and no loop that it could keep going.
  [[nodiscard]] bool is_contained() const { return is_contained_; }
  [[nodiscard]] bool ends_loops() const { return ends_loops_; }

 private:
  [[nodiscard]] bool reaches_any(std::span<const Value> values) const {
    return std::ranges::any_of(values, [&](Value value) { return reaches(value); });
  }

  // Gives whether that is news.
  bool pass(std::span<const Value> values, const Values& receivers) {
    bool changed = false;
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (reaches(values[k])) changed = !std::exchange(influenced_[receivers[k]], true) || changed;
    }
    return changed;
  }

  void visit_loop(const Node& node, bool decided) {
    const Loop loop(node);
    pass(loop.initial(), loop.carried());
    bool was_ended = false;
    do {
      was_ended = reaches(&node);
      visit(loop.body(), &node, decided || was_ended);
    } while (is_contained_ && (pass(loop.next(), loop.carried()) || reaches(&node) != was_ended));
    if (was_ended) {
      ends_loops_ = true;
      const std::optional<Counter> counter = find_fixed_counter(node);
      if (!counter || reaches(counter->end)) is_contained_ = false;
    }
    // Otherwise each trip has an element of its own, and those would depend on one another.
    const auto is_fixed = [&](Value index) { return precedes(index, node); };
    if ((was_ended || reaches_any(loop.carried())) &&
        !std::ranges::all_of(LogicalAccess(*accesses_[0]).address(), is_fixed))
      is_contained_ = false;
  }

  // `decided` says that the loads have a part in whether the region runs.
  void visit(const Region& region, const Node* loop, bool decided) {
    for (const Node* node : region.body) {
      if (node->op == Op::exit_if) {
        if (reaches(Exit(*node).condition())) influenced_[loop] = true;
        pass(Exit(*node).results(), loop->results);
      } else if (node->op == Op::loop) {
        visit_loop(*node, decided);
      } else if (node->op == Op::branch) {
        influenced_[node] = reaches(Branch(*node).condition());
        for (const Region& side : node->regions) {
          visit(side, loop, decided || reaches(node));
          pass(side.yields, node->results);
        }
      } else if (node->is_movable() || node->op == Op::load) {
        influenced_[node] = reaches(node) || reaches_any(node->operands);
      } else if (std::ranges::find(accesses_, node) == accesses_.end() &&
                 (decided || reaches_any(node->operands) || !node->regions.empty())) {
        is_contained_ = false;
      }
      for (const Value result : node->results)
        influenced_[result] = reaches(result) || reaches(node);
    }
  }

  const Values& accesses_;
  NodeMap<bool> influenced_;
  bool is_contained_ = true;
  bool ends_loops_ = false;
};

class Recogniser {
 public:
  Recogniser(const Graph& graph, const Reach& reach, const Values& accesses)
      : reach_(reach), accesses_(accesses), influence_(graph, accesses), loops_(graph, nullptr) {
    if (influence_.is_contained()) survey(parallel_loop(graph).regions[0], nullptr, {});
  }

  [[nodiscard]] std::optional<GuardedUpdate> run() const {
    if (changes_.empty() || steps_ > most_steps) return std::nullopt;
    if (const auto flag = common_to_all(&Recogniser::as_flag)) return flag;
    return influence_.ends_loops() ? std::nullopt : common_to_all(&Recogniser::as_extreme);
  }

 private:
  using Test = std::optional<GuardedUpdate> (Recogniser::*)(const Change&) const;

  [[nodiscard]] std::optional<GuardedUpdate> common_to_all(Test test) const {
    const std::optional<GuardedUpdate> first = (this->*test)(changes_[0]);
    const auto agrees = [&](const Change& change) { return (this->*test)(change) == first; };
    return std::ranges::all_of(changes_, agrees) ? first : std::nullopt;
  }

  [[nodiscard]] bool is_own(Value node) const {
    return std::ranges::find(accesses_, node) != accesses_.end();
  }

  // Whether the value is a load of the element, which the iteration has not changed since.
  [[nodiscard]] bool is_current(Value value, Value store) const {
    return is_own(value) && loops_[value] == loops_[store] &&
           std::ranges::none_of(accesses_, [&](Value other) {
             return other->op == Op::store && value->id < other->id && other->id < store->id;
           });
  }

  [[nodiscard]] std::optional<Choice> as_choice(Value value) const {
    if (value->op == Op::select)
      return Choice{value->operands[0], value->operands[1], value->operands[2]};
    const auto found = branch_results_.find(value);
    return found != branch_results_.end() ? std::optional(found->second) : std::nullopt;
  }

  // The facts, and those that together say the same as this one. Any that the element has no part
  // in is left out.
  Facts with(Facts facts, Fact fact) {
    const auto [condition, holds] = fact;
    if (!influence_.reaches(condition) || ++steps_ > most_steps) return facts;
    const auto both = [&](Fact first, Value second) {
      return with(with(std::move(facts), first), {second, fact.holds});
    };
    if (condition->op == Op::bit_not) return with(std::move(facts), {condition->operand(), !holds});
    if (condition->op == (holds ? Op::bit_and : Op::bit_or))
      return both({condition->left(), holds}, condition->right());
    if (const auto choice = as_choice(condition)) {
      // `and` and `or` give either a constant or their left operand where they stop early.
      const auto contradicts = [&](Value side, bool taken) {
        if (side == choice->condition) return taken != fact.holds;
        return side->is_constant() && (side->bits() != 0) != fact.holds;
      };
      if (contradicts(choice->if_false, false))
        return both({choice->condition, true}, choice->if_true);
      if (contradicts(choice->if_true, true))
        return both({choice->condition, false}, choice->if_false);
    }
    facts.push_back(fact);
    return facts;
  }

  void add_changes(Value store, Value value, const Facts& facts) {
    if (is_current(value, store) || ++steps_ > most_steps) return;
    const auto choice = as_choice(value);
    if (choice && influence_.reaches(value)) {
      add_changes(store, choice->if_true, with(facts, {choice->condition, true}));
      add_changes(store, choice->if_false, with(facts, {choice->condition, false}));
    } else {
      changes_.push_back({store, value, facts});
    }
  }

  void survey(const Region& region, const Node* loop, const Facts& facts) {
    for (const Node* node : region.body) {
      loops_[node] = loop;
      if (node->op == Op::loop) {
        survey(Loop(*node).body(), node, facts);
      } else if (node->op == Op::branch) {
        const Branch branch(*node);
        survey(branch.if_true(), loop, with(facts, {branch.condition(), true}));
        survey(branch.if_false(), loop, with(facts, {branch.condition(), false}));
        for (std::size_t k = 0; k < node->results.size(); ++k) {
          branch_results_[node->results[k]] = {branch.condition(), branch.if_true().yields[k],
                                               branch.if_false().yields[k]};
        }
      } else if (node->op == Op::store && is_own(node)) {
        add_changes(node, LogicalAccess(*node).value(), facts);
      }
    }
  }

  // Whether the element is nonzero, if the fact says so or denies it.
  [[nodiscard]] std::optional<bool> says_nonzero(Fact fact, Value store) const {
    const Node& test = *fact.condition;
    if (is_current(&test, store)) return fact.holds;
    if ((test.op != Op::equal && test.op != Op::not_equal) || test.right()->integer() != 0 ||
        !is_current(test.left(), store))
      return std::nullopt;
    return fact.holds == (test.op == Op::not_equal);
  }

  // Until the first change all iterations see the same, so whether there is one does not depend on
  // their order.
  [[nodiscard]] std::optional<GuardedUpdate> as_flag(const Change& change) const {
    const Node& value = *change.value;
    if (value.is_constant()) return GuardedUpdate{AtomicOp::exchange, value.bits()};
    const bool has_two_values = value.dtype() == DType::u1;
    if (!has_two_values && (value.op != Op::cast || value.operand_type() != DType::u1))
      return std::nullopt;
    // A truth value that replaces 0 can only change it to 1, and likewise for a u1 that is 1.
    for (const Fact fact : change.facts) {
      const std::optional<bool> nonzero = says_nonzero(fact, change.store);
      if (nonzero && (has_two_values || !*nonzero))
        return GuardedUpdate{AtomicOp::exchange, *nonzero ? 0U : 1U};
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<GuardedUpdate> as_extreme(const Change& change) const {
    if (change.facts.size() != 1 || influence_.reaches(change.value)) return std::nullopt;
    const auto [test, holds] = change.facts[0];
    // A NaN fails every comparison, so the opposite of one would let it in.
    if ((test->op != Op::less && test->op != Op::less_equal) ||
        (!holds && is_float(change.value->dtype())))
      return std::nullopt;
    const auto compares = [&](Value element, Value other) {
      return is_current(element, change.store) && reach_.are_equal(other, change.value);
    };
    const Value smaller = holds ? test->left() : test->right();
    const Value larger = holds ? test->right() : test->left();
    if (compares(smaller, larger)) return GuardedUpdate{AtomicOp::max, {}};
    if (compares(larger, smaller)) return GuardedUpdate{AtomicOp::min, {}};
    return std::nullopt;
  }

  const Reach& reach_;
  const Values& accesses_;
  Influence influence_;
  NodeMap<const Node*> loops_;  // the nearest inner loop around a node
  std::map<Value, Choice> branch_results_;
  std::vector<Change> changes_;
  int steps_ = 0;
};

}  // namespace

std::optional<GuardedUpdate> find_guarded_update(const Graph& graph, const Reach& reach,
                                                 const Values& accesses) {
  const int buffer = accesses[0]->buffer();
  const Values address = reach.address(*accesses[0]);
  const bool is_one_element = std::ranges::all_of(reach.accesses().to(buffer), [&](Value access) {
    if (std::ranges::find(accesses, access) == accesses.end())
      return differ_in_a_constant(LogicalAccess(*access).address(), address);
    return access->op != Op::atomic && reach.address(*access) == address;
  });
  if (!is_one_element || reach.accesses().is_aliased(buffer)) return std::nullopt;
  return Recogniser(graph, reach, accesses).run();
}

}  // namespace taichi_lite::analysis
