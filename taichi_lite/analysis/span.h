// The stretch of memory that a reduction target occupies.
#pragma once

#include <cstdint>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

struct Span {
  std::int64_t first = 0;  // in scalars from the target's address
  std::int64_t count = 0;
  bool dense = true;  // nothing else lies within it
};

// For a contiguous array, this is the span of one element.
Span span_of(const ir::Kernel& kernel, const ir::CopiedTarget& target);

}  // namespace taichi_lite::analysis
