#include "taichi_lite/passes/gpu/size_call_stack.h"

#include <algorithm>

namespace taichi_lite::passes {

void size_call_stack(ir::Kernel& kernel, std::int64_t bytes) {
  constexpr std::int64_t usual = std::int64_t{16} << 10;
  // Half of a thread's local memory. The other half is for arrays with run-time indices.
  constexpr std::int64_t most = std::int64_t{256} << 10;
  for (ir::Buffer& buffer : kernel.buffers) {
    if (!buffer.is_call_stack) continue;
    const std::int64_t size = byte_size(buffer.dtype);
    const std::int64_t words = std::clamp(bytes > 0 ? bytes : usual, size, most) / size;
    buffer.extents = {words};
    buffer.components.front().placement.levels.front().extent = words;
  }
}

}  // namespace taichi_lite::passes
