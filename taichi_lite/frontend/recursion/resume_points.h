// The places at which a recursive function stops and later goes on, and what it has to keep
// meanwhile.
//
//   def fib(n):
//       if n < 2: return n
//       a = fib(n - 1)         # keeps n
//       b = fib(n - 2)         # keeps a
//       return a + b
#pragma once

#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/frontend/recursion/value_origins.h"

namespace taichi_lite::frontend {

// A node of a region.
struct Position {
  const ir::Region* region = nullptr;
  std::size_t index = 0;

  [[nodiscard]] const ir::Node& node() const { return *region->body[index]; }
};

// What later code may read. The sets are ordered, so that equal kernels get equal frames.
struct LiveValues {
  static constexpr int whole_array = -1;

  std::set<ir::Value, ByNumber> values;
  std::set<std::pair<int, int>> elements;  // a variable, and an index or `whole_array`
};

// The point just after a node.
//
// That node is a call, unless this is a join. Each point gets its own copy of the code that follows
// it, up to the next point that all paths reach. A join after every few conditional calls keeps the
// copies from growing with the square of their number.
struct ResumePoint {
  int function = 0;
  std::vector<Position> path;  // from the function's region to the node
  LiveValues live;             // without the call's results

  [[nodiscard]] const ir::Node& node() const { return path.back().node(); }
};

// In program order. A call whose results the function only passes on needs none.
//
// Throws an Error of kind `syntax` for code that cannot stand in a recursive function.
std::vector<ResumePoint> find_resume_points(const ir::Kernel& kernel, Definitions definitions,
                                            const ValueOrigins& origins);

}  // namespace taichi_lite::frontend
