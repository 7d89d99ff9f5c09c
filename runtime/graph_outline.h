// Which kernels a graph launches, and with which of its arguments. It holds no code and no
// addresses, so it is what a module saves.
#pragma once

#include <compare>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite {

struct Dispatch {
  int kernel = 0;  // among the graph's kernels
  // For each value and array that the kernel takes, the number of one of the graph's arguments.
  std::vector<int> arguments;

  auto operator<=>(const Dispatch&) const = default;
};

struct GraphOutline {
  std::string name;
  std::vector<std::string> arguments;  // their names
  std::vector<Dispatch> dispatches;    // in the order that they run
};

// The graph as one kernel, which takes its arguments in order and has no results. An argument has
// the type of the parameters that it is passed for, and is written if any of them is. Throws an
// Error of kind `argument` unless the outline fits these kernels.
Signature signature_of(const GraphOutline& outline, std::span<const Signature* const> kernels);

// For each parameter of a graph, its position in `names`. Throws an Error of kind `argument` for a
// name that is missing, unknown or repeated.
std::vector<std::size_t> positions_in(std::span<const std::string_view> names,
                                      const Signature& graph);

}  // namespace taichi_lite
