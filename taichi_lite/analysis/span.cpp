#include "taichi_lite/analysis/span.h"

#include <algorithm>
#include <limits>

namespace taichi_lite::analysis {

Span span_of(const ir::Kernel& kernel, const ir::CopiedTarget& target) {
  const ir::Buffer& buffer = kernel.buffer(target.buffer);
  if (buffer.kind == ir::Buffer::Kind::array) return {.count = buffer.element.count()};
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::int64_t highest = 0;
  std::int64_t scalars = 0;
  for (const auto& [parameter, placement] : buffer.components) {
    if (buffer.kind == ir::Buffer::Kind::field && kernel.parameter(parameter).slot != target.slot)
      continue;
    std::int64_t last = placement.offset;
    std::int64_t cells = 1;
    for (const Digit& digit : placement.digits) {
      last += (digit.extent - 1) * digit.stride;
      cells *= digit.extent;
    }
    lowest = std::min(lowest, placement.offset);
    highest = std::max(highest, last);
    scalars += cells;
  }
  if (scalars == 0) return {};
  const int size = byte_size(buffer.dtype);
  const std::int64_t count = ((highest - lowest) / size) + 1;
  return {lowest / size, count, count == scalars};
}

}  // namespace taichi_lite::analysis
