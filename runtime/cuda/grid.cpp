#include "taichi_lite/runtime/cuda/grid.h"

#include <algorithm>

namespace taichi_lite::cuda {
namespace {

// The threads that have work, or a negative number if only the device can tell.
std::int64_t busy_threads(const TaskLaunch& task, std::span<const Slot> arguments) {
  if (task.iterations >= 0 || task.count_scale == 0) return task.iterations;
  // Far more than any grid has, and small enough that no product overflows.
  constexpr std::int64_t plenty = std::int64_t{1} << 31;
  std::int64_t count = std::min(task.count_scale, plenty);
  for (const int slot : task.count_slots) {
    const auto factor = static_cast<std::int32_t>(arguments[static_cast<std::size_t>(slot)]);
    count = std::min(count * std::max(factor, 1), plenty);
  }
  return (count + task.count_divisor - 1) / task.count_divisor;
}

}  // namespace

std::int64_t shared_memory_bytes(const TaskLaunch& task, const Signature& signature,
                                 std::span<const Slot> arguments) {
  // Every size beyond the limit is as good as any other, so products saturate just above it.
  constexpr std::int64_t too_large = shared_memory_limit + 1;
  std::int64_t total = task.array_bytes;
  for (const SharedTarget& target : task.shared_targets) {
    std::int64_t bytes = std::min(target.bytes, too_large);
    if (target.array >= 0) {
      const Parameter& array = signature.parameters.at(static_cast<std::size_t>(target.array));
      for (int axis = 0; axis < array.rank; ++axis) {
        const Slot extent = arguments[static_cast<std::size_t>(array.extent_slot(axis))];
        bytes *= static_cast<std::int64_t>(std::min<Slot>(extent, too_large));
        bytes = std::min(bytes, too_large);
      }
    }
    bytes = (bytes + 15) / 16 * 16;
    if (total + bytes <= shared_memory_limit) total += bytes;
  }
  return total;
}

std::int64_t grid_size(const TaskLaunch& task, std::span<const Slot> arguments,
                       std::int64_t shared_bytes, std::int64_t resident_blocks) {
  if (task.block_size == 1) return 1;
  const std::int64_t threads = busy_threads(task, arguments);
  // An unknown count may be tiny, and then every further block is pure cost.
  if (threads < 0) return resident_blocks;
  const std::int64_t needed = ((std::max<std::int64_t>(threads, 1) - 1) / task.block_size) + 1;
  // Each block clears and merges its own copies of the shared targets.
  const bool has_copies = shared_bytes > task.array_bytes;
  return std::min(needed, (has_copies ? 1 : 1 + task.extra_waves) * resident_blocks);
}

}  // namespace taichi_lite::cuda
