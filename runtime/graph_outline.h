// Which kernels a graph launches, and with which of its arguments. It holds no code and no
// addresses, so it is what a module saves.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite {

struct Dispatch {
  int kernel = 0;  // among the graph's kernels
  // For each value and array that the kernel takes, the number of one of the graph's arguments,
  // or `~k` for its temporary `k`.
  std::vector<int> arguments;

  auto operator<=>(const Dispatch&) const = default;
};

// The first extent of a temporary: `min(n / divisor, most) + extra`, where `n` is that of another
// array. A `divisor` of 0 leaves only `extra`, and a `most` of 0 sets no limit.
struct TemporaryLength {
  std::int64_t divisor = 1;
  std::int64_t most = 0;
  std::int64_t extra = 0;

  bool operator==(const TemporaryLength&) const = default;
};

// A contiguous array that each run allocates, with unspecified contents. It has the type of the
// parameters that it is passed for.
struct Temporary {
  int like = 0;  // an argument or an earlier temporary, which gives `n` and any further extents
  TemporaryLength length;

  bool operator==(const Temporary&) const = default;
};

struct GraphOutline {
  std::string name;
  std::vector<std::string> arguments;  // their names
  std::vector<Dispatch> dispatches;    // in the order that they run
  std::vector<Temporary> temporaries;
  // Lists of array arguments or temporaries. A run refuses those of one list unless they have the
  // same first extent, and no two of their elements may share memory.
  std::vector<std::vector<int>> matched;
};

// The graph as one kernel, which takes its arguments in order and has no results. An argument has
// the type of the parameters that it is passed for, and is written if any of them is. Throws an
// Error of kind `argument` unless the outline fits these kernels.
Signature signature_of(const GraphOutline& outline, std::span<const Signature* const> kernels);
// The same with the temporaries as further parameters.
Signature signature_with_temporaries(const GraphOutline& outline,
                                     std::span<const Signature* const> kernels);
// The position among those parameters of an argument or a temporary.
inline std::size_t position_of(int number, std::size_t argument_count) {
  return number < 0 ? argument_count + ~static_cast<std::size_t>(number)
                    : static_cast<std::size_t>(number);
}

// For each parameter of a graph, its position in `names`. Throws an Error of kind `argument` for a
// name that is missing, unknown or repeated.
std::vector<std::size_t> positions_in(std::span<const std::string_view> names,
                                      const Signature& graph);

}  // namespace taichi_lite
