// Works loop indices out of a position in an array, as `i` and `j` out of `i * width + j`.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {

struct IndexFacts {
  const std::map<ir::Value, ir::Bounds>& ranges;
  std::function<bool(ir::Value)> is_invariant;
};

// Adds the values that a position tells apart, even if any constant up to `spread` is added to it.
// It takes the position to be a valid index, and so not to have overflowed.
void deduce_indices(ir::Value position, std::int64_t spread, const IndexFacts& facts,
                    std::set<ir::Value>& known);

}  // namespace taichi_lite::analysis
