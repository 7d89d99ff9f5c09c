#include "taichi_lite/analysis/search_loops.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace taichi_lite::analysis {
namespace {

using namespace ir;

bool is_negation(Value value, Value of) {
  return (value->op == Op::bit_not && value->operand() == of) ||
         (of->op == Op::bit_not && of->operand() == value);
}

// What a value of the body is in an iteration that finds nothing.
Value unless_found(const Region& body, Value value, Value found) {
  if (value->op == Op::select) {
    const Select select(*value);
    if (select.condition() == found) return select.if_false();
    if (is_negation(select.condition(), found)) return select.if_true();
  }
  for (std::size_t side = 0; side < 2; ++side) {
    if ((value->op == Op::bit_or && value->operands[side] == found) ||
        (value->op == Op::bit_and && is_negation(value->operands[side], found))) {
      return value->operands[1 - side];
    }
  }
  for (const Node* node : body.body) {
    if (node->op != Op::branch || Branch(*node).condition() != found) continue;
    const auto result = std::ranges::find(node->results, value);
    if (result != node->results.end())
      return Branch(*node)
          .if_false()
          .yields[static_cast<std::size_t>(result - node->results.begin())];
  }
  return value;
}

bool is_idle_unless(const Node& node, Value found) {
  if (node.op == Op::branch)
    return Branch(node).condition() == found && Branch(node).if_false().body.empty();
  return node.is_movable() || node.op == Op::exit_if || (node.op == Op::read && !node.relaxed);
}

}  // namespace

std::optional<Search> find_search(const Node& node) {
  const Loop loop(node);
  const Region& body = loop.body();
  const std::optional<Counter> counter = find_fixed_counter(node);
  Values exits = body.body;
  std::erase_if(exits, [](Value each) { return each->op != Op::exit_if; });
  if (!counter || exits.size() != 2) return std::nullopt;
  Search search{*counter, Exit(*exits[1]).condition(), {}};
  if (!std::ranges::all_of(body.body, [&](Value v) { return is_idle_unless(*v, search.found); }))
    return std::nullopt;

  std::unordered_set<Value> needed{search.found};
  const auto is_needed = [&](Value value) { return needed.contains(value); };
  for (const Node* each : std::views::reverse(body.body)) {
    if (!is_needed(each) && std::ranges::none_of(each->results, is_needed)) continue;
    needed.insert(each->operands.begin(), each->operands.end());
    search.test.push_back(each);
  }
  std::ranges::reverse(search.test);
  for (std::size_t k = 0; k < loop.carried().size(); ++k) {
    const Value carried = loop.carried()[k];
    if (carried == counter->index) continue;
    if (is_needed(carried) || unless_found(body, loop.next()[k], search.found) != carried)
      return std::nullopt;
  }
  return search;
}

}  // namespace taichi_lite::analysis
