// Recognises the loops over a few indices around another: `range(c - 1, c + 2)`, and the same kept
// within borders, as in `range(max(c - 1, 0), min(c + 2, n))` or with `min(c + 1, last) + 1`.
#pragma once

#include <cstdint>
#include <optional>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {

// The loop runs from `max(start, lowest)` up to `min(start + width, limit + limit_shift)`.
struct Window {
  Counter counter;
  ir::Value start;
  std::int64_t width;
  ir::Value lowest;  // null if nothing clamps that end
  ir::Value limit;   // likewise
  std::int64_t limit_shift;
};

std::optional<Window> find_window(const ir::Node& loop);

}  // namespace taichi_lite::analysis
