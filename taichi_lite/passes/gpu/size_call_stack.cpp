#include "taichi_lite/passes/gpu/size_call_stack.h"

#include <algorithm>

#include "taichi_lite/analysis/footprint.h"

namespace taichi_lite::passes {
namespace {

// Cards have about 100 KB of memory or more for each thread that they hold. This limit comes to
// 4.5 GiB for the 73,728 threads of an 8 GB RTX 3070 Ti, and to 16.5 GiB on an H100.
constexpr std::int64_t local_memory_limit = std::int64_t{64} << 10;
constexpr std::int64_t usual_stack = std::int64_t{16} << 10;

}  // namespace

void size_call_stack(ir::Kernel& kernel, std::int64_t bytes) {
  std::int64_t stack = bytes > 0 ? bytes : usual_stack;
  // A stack that is larger than usual gives way to the other buffers.
  const std::int64_t least_stack = std::min(stack, usual_stack);
  for (const ir::Task& task : kernel.tasks) {
    const bool recurses = analysis::uses_call_stack(kernel, task.graph->root);
    const std::int64_t others =
        analysis::local_bytes(kernel, task, local_memory_limit - (recurses ? least_stack : 0));
    if (recurses) stack = std::min(stack, local_memory_limit - others);
  }
  for (ir::Buffer& buffer : kernel.buffers) {
    if (!buffer.is_call_stack) continue;
    const std::int64_t words =
        std::clamp<std::int64_t>(stack / byte_size(buffer.dtype), 1, buffer.extents.front());
    buffer.extents = {words};
    buffer.components.front().placement.levels.front().extent = words;
  }
}

}  // namespace taichi_lite::passes
