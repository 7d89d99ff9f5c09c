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

std::size_t listed_position(const GraphOutline& outline, int number) {
  if (number >= std::ssize(outline.arguments) || ~number >= std::ssize(outline.temporaries)) {
    refuse(outline.name, "passes an argument that is not listed");
  }
  return position_of(number, outline.arguments.size());
}

// An argument's kind is `memory` until its first use.
void note_uses(const GraphOutline& outline, Signature& graph, const Signature& kernel,
               std::span<const int> arguments) {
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
    Parameter& argument = graph.parameters[listed_position(outline, *number++)];
    if (argument.kind == Parameter::Kind::memory) {
      argument = {parameter.kind, argument.name, parameter.dtype, parameter.shape, parameter.rank};
    } else if (!have_one_type(argument, parameter)) {
      refuse(graph.name, "uses " + quoted(argument.name) + " as " + type_of(argument) + ", but " +
                             kernel.name + "() needs " + type_of(parameter));
    }
    argument.written |= parameter.written;
  }
}

const Parameter& array_with_axes(const GraphOutline& outline, const Signature& graph, int number) {
  const Parameter& array = graph.parameters[listed_position(outline, number)];
  if (array.kind != Parameter::Kind::array || array.rank == 0) {
    refuse(graph.name, "needs the length of " + quoted(array.name) + ", which has none");
  }
  return array;
}

void check_temporary(const GraphOutline& outline, const Signature& graph, int number) {
  constexpr std::int64_t longest = std::int64_t{1} << 56;
  const auto& [like, length] = outline.temporaries[~static_cast<std::size_t>(number)];
  const int rank = array_with_axes(outline, graph, number).rank;
  bool is_valid =
      std::min({length.divisor, length.most, length.extra}) >= 0 && length.extra <= longest;
  if (length.divisor != 0 || rank > 1) {
    const int model_rank = array_with_axes(outline, graph, like).rank;
    is_valid = is_valid && like > number && (rank == 1 || rank == model_rank);
  }
  if (!is_valid) refuse(graph.name, "has a temporary whose extents cannot be worked out");
}

}  // namespace

Signature signature_of(const GraphOutline& outline, std::span<const Signature* const> kernels) {
  Signature graph = signature_with_temporaries(outline, kernels);
  if (outline.temporaries.empty()) return graph;
  graph.argument_slots = graph.parameters[outline.arguments.size()].slot;
  graph.parameters.resize(outline.arguments.size());
  return graph;
}

Signature signature_with_temporaries(const GraphOutline& outline,
                                     std::span<const Signature* const> kernels) {
  Signature graph{outline.name};
  std::set<std::string_view> names;
  for (const std::string& name : outline.arguments) {
    if (!names.insert(name).second) refuse(graph.name, "has two arguments named " + quoted(name));
    graph.parameters.push_back({Parameter::Kind::memory, name});
  }
  graph.parameters.resize(names.size() + outline.temporaries.size(),
                          {Parameter::Kind::memory, "a temporary"});
  for (const auto& [kernel, arguments] : outline.dispatches) {
    if (kernel < 0 || kernel >= std::ssize(kernels)) {
      refuse(graph.name, "launches a kernel that is not listed");
    }
    note_uses(outline, graph, *kernels[static_cast<std::size_t>(kernel)], arguments);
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
  for (int k = 0; k < std::ssize(outline.temporaries); ++k) check_temporary(outline, graph, ~k);
  for (const std::vector<int>& arrays : outline.matched) {
    for (const int number : arrays) array_with_axes(outline, graph, number);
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
