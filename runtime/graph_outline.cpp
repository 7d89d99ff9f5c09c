#include "taichi_lite/runtime/graph_outline.h"

#include <algorithm>
#include <set>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite {
namespace {

constexpr int most_slots = 1 << 22;

[[noreturn]] void refuse(const std::string& graph, const std::string& problem) {
  throw Error(ErrorKind::argument, "the graph '" + graph + "' " + problem);
}

std::string quoted(std::string_view name) { return "'" + std::string(name) + "'"; }

std::string type_of(const Parameter& parameter) {
  std::string element = describe(parameter.dtype, parameter.shape);
  if (parameter.kind == Parameter::Kind::value) return element;
  return "a " + std::to_string(parameter.rank) + "-D array of " + element;
}

// As a value, a vector fills the same slots as a matrix of one column.
bool have_one_type(const Parameter& left, const Parameter& right) {
  return left.kind == right.kind && left.dtype == right.dtype && left.rank == right.rank &&
         left.shape.rows == right.shape.rows && left.shape.columns == right.shape.columns &&
         (left.kind == Parameter::Kind::value || left.shape.rank == right.shape.rank);
}

// An argument's kind is `memory` until its first use.
void note_uses(Signature& graph, const Signature& kernel, std::span<const int> arguments) {
  const auto fields =
      std::ranges::count(kernel.parameters, Parameter::Kind::memory, &Parameter::kind);
  const auto passed = std::ssize(kernel.parameters) - fields;
  if (passed != std::ssize(arguments)) {
    refuse(graph.name, "passes " + std::to_string(arguments.size()) + " argument(s) to " +
                           kernel.name + "(), which takes " + std::to_string(passed));
  }
  auto number = arguments.begin();
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.kind == Parameter::Kind::memory) continue;
    if (*number < 0 || *number >= std::ssize(graph.parameters)) {
      refuse(graph.name, "passes an argument that is not listed");
    }
    Parameter& argument = graph.parameters[static_cast<std::size_t>(*number++)];
    if (argument.kind == Parameter::Kind::memory) {
      argument = {parameter.kind, argument.name, parameter.dtype, parameter.shape, parameter.rank};
    } else if (!have_one_type(argument, parameter)) {
      refuse(graph.name, "uses " + quoted(argument.name) + " as " + type_of(argument) + ", but " +
                             kernel.name + "() needs " + type_of(parameter));
    }
    argument.written |= parameter.written;
  }
}

}  // namespace

Signature signature_of(const GraphOutline& outline, std::span<const Signature* const> kernels) {
  Signature graph{outline.name};
  std::set<std::string_view> names;
  for (const std::string& name : outline.arguments) {
    if (!names.insert(name).second) refuse(graph.name, "has two arguments named " + quoted(name));
    graph.parameters.push_back({Parameter::Kind::memory, name});
  }
  for (const auto& [kernel, arguments] : outline.dispatches) {
    if (kernel < 0 || kernel >= std::ssize(kernels)) {
      refuse(graph.name, "launches a kernel that is not listed");
    }
    note_uses(graph, *kernels[static_cast<std::size_t>(kernel)], arguments);
  }
  for (Parameter& argument : graph.parameters) {
    if (argument.kind == Parameter::Kind::memory) {
      refuse(graph.name, "passes " + quoted(argument.name) + " to no kernel");
    }
    if (argument.slot_count() > most_slots - graph.argument_slots) {
      refuse(graph.name, "has too many slots");
    }
    argument.slot = graph.argument_slots;
    graph.argument_slots += argument.slot_count();
  }
  return graph;
}

std::vector<std::size_t> positions_in(std::span<const std::string_view> names,
                                      const Signature& graph) {
  const std::size_t missing = names.size();
  std::vector<std::size_t> positions(graph.parameters.size(), missing);
  for (std::size_t given = 0; given < names.size(); ++given) {
    const auto found = std::ranges::find(graph.parameters, names[given], &Parameter::name);
    if (found == graph.parameters.end()) {
      refuse(graph.name, "has no argument " + quoted(names[given]));
    }
    std::size_t& position = positions[static_cast<std::size_t>(found - graph.parameters.begin())];
    if (position != missing) refuse(graph.name, "got two values for " + quoted(names[given]));
    position = given;
  }
  for (std::size_t number = 0; number < positions.size(); ++number) {
    if (positions[number] != missing) continue;
    refuse(graph.name, "is missing the argument " + quoted(graph.parameters[number].name));
  }
  return positions;
}

}  // namespace taichi_lite
