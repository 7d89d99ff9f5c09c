#include "taichi_lite/frontend/recursion/value_origins.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

namespace taichi_lite::frontend {
namespace {

using namespace ir;

// `promote_variables` keeps a variable of this size in registers, whatever its indices.
constexpr int longest_in_registers = 16;

// Which elements of variables are assigned once, before any read, in the region that declares them.
struct Assignments {
  void survey(const Region& region) {
    for (const Node* node : region.body) {
      for (const Region& nested : node->regions) survey(nested);
      if (node->op == Op::declare) homes[node->variable()] = &region;
      if (node->traits().addressing != Addressing::variable) continue;
      const auto index = VariableAccess(*node).index()->integer();
      if (!index) {
        indexed.insert(node->variable());
        continue;
      }
      const bool initialises = node->op == Op::set && homes[node->variable()] == &region;
      const auto [entry, is_first] = only_values.try_emplace(
          {node->variable(), *index}, initialises ? VariableAccess(*node).value() : nullptr);
      if (!is_first && node->op != Op::get) entry->second = nullptr;
    }
  }

  std::map<int, const Region*> homes;
  std::set<int> indexed;
  std::map<std::pair<int, std::int64_t>, Value> only_values;  // or else null
};

}  // namespace

ValueOrigins::ValueOrigins(Tracer& tracer, Definitions definitions, const Values& arguments,
                           int first_own_variable)
    : tracer_(tracer), first_own_variable_(first_own_variable) {
  for (const Definition& definition : definitions) follow_variables(definition.body);
  follow_parameters(definitions, arguments);
  // Asking in program order keeps `is_fixed` from recursing along a whole chain of arithmetic.
  for (const Definition& definition : definitions)
    walk(definition.body, [&](const Node& node) { static_cast<void>(is_fixed(&node)); });
}

void ValueOrigins::follow_variables(const Region& body) {
  Assignments assignments;
  assignments.survey(body);
  for (const int variable : assignments.indexed) {
    const int size = tracer_.kernel().variables.at(static_cast<std::size_t>(variable)).size;
    if (size > longest_in_registers) arrays_.insert(variable);
  }
  walk(body, [&](const Node& node) {
    if (node.op != Op::get || assignments.indexed.contains(node.variable())) return;
    const Value only =
        assignments.only_values.at({node.variable(), *VariableAccess(node).index()->integer()});
    if (only != nullptr) sources_.emplace(&node, origin(only));
  });
}

void ValueOrigins::follow_parameters(Definitions definitions, const Values& arguments) {
  std::map<Value, Values, ByNumber> receivers;  // the parameters that each value is passed as
  std::unordered_set<Value> parameters;
  const auto pass = [&](const Values& values, const Definition& callee) {
    for (std::size_t k = 0; k < values.size(); ++k)
      receivers[origin(values[k])].push_back(callee.body.arguments[k]);
  };
  pass(arguments, definitions.front());
  for (const Definition& definition : definitions) {
    parameters.insert(definition.body.arguments.begin(), definition.body.arguments.end());
    walk(definition.body, [&](const Node& node) {
      if (node.op == Op::call) pass(node.operands, definitions[callee_of(node)]);
    });
  }

  // Each parameter holds the one outer value that reaches it, or null once another has.
  std::map<Value, Value, ByNumber> held;
  std::vector<std::pair<Value, Value>> pending;
  const auto send = [&](const Values& targets, Value value) {
    for (const Value parameter : targets) pending.emplace_back(parameter, value);
  };
  for (const auto& [value, targets] : receivers) {
    if (!parameters.contains(value))
      send(targets, tracer_.builder().is_visible(value) ? value : nullptr);
  }
  while (!pending.empty()) {
    const auto [parameter, value] = pending.back();
    pending.pop_back();
    const auto [entry, is_first] = held.try_emplace(parameter, value);
    if (!is_first && (entry->second == value || entry->second == nullptr)) continue;
    if (!is_first) entry->second = nullptr;
    send(receivers[parameter], entry->second);
  }
  for (const auto& [parameter, value] : held) {
    if (value != nullptr) sources_.emplace(parameter, value);
  }
}

Value ValueOrigins::origin(Value value) const {
  for (auto found = sources_.find(value); found != sources_.end(); found = sources_.find(value))
    value = found->second;
  return value;
}

bool ValueOrigins::is_fixed(Value value) const {
  value = origin(value);
  if (tracer_.builder().is_visible(value)) return true;
  if (!value->is_movable()) return false;
  if (const auto known = fixed_.find(value); known != fixed_.end()) return known->second;
  const bool fixed = std::ranges::all_of(value->operands, [&](Value v) { return is_fixed(v); });
  return fixed_[value] = fixed;
}

}  // namespace taichi_lite::frontend
