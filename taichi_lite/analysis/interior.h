// Finds the tests that only matter near the ends of a parallel loop's innermost axis: border
// conditions, clamped indices and wrap-around. Between the ends each has a known outcome.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "taichi_lite/analysis/linear_form.h"

namespace taichi_lite::analysis {

struct Interior {
  // In the interior, `index + shift` does not wrap and lies at least `margin` above the limit, or
  // below it. Both shift and limit are the same all along a row.
  struct Bound {
    LinearForm shift;
    ir::Value limit;  // null for zero
    std::int64_t margin;
    bool above;
  };

  // What a node gives in the interior: one of its operands or, if that is null, a truth value.
  struct Outcome {
    ir::Value operand = nullptr;
    bool truth = false;
  };

  std::vector<Bound> bounds;
  std::unordered_map<ir::Value, Outcome> outcomes;
};

// Which side of a limit counts as the interior is a guess, and affects only speed.
Interior find_interior(const ir::Graph& graph);
// The same along another axis than the innermost.
Interior find_interior(const ir::Graph& graph, std::size_t axis);

}  // namespace taichi_lite::analysis
