#include "taichi_lite/runtime/cpu/loop_plan.h"

#include <algorithm>

namespace taichi_lite::cpu {
namespace {

// The least work that repays bringing in a thread, and one that has no core of its own.
constexpr double cycles_per_thread = 8e3;
constexpr double cycles_per_surplus_thread = 5e5;
// Chunks are long enough to hide the taking of one, and short enough that a stop is soon noticed.
constexpr double shortest_chunk_cycles = 2e3;
constexpr double longest_chunk_cycles = 1 << 23;
// The last chunk decides how long the other threads idle when iterations differ in cost.
constexpr double chunks_per_thread = 48;
// A merged stretch stays in the first-level cache from copy to copy, and fills several lines.
constexpr std::int64_t longest_stretch_bytes = 16 << 10;
constexpr std::int64_t shortest_stretch_bytes = 4 * cache_line;
// To merge a byte that another core's cache holds.
constexpr double cycles_per_merged_byte = 0.25;

double cycles_of(const ParallelLoop& loop) {
  return static_cast<double>(loop.count) * static_cast<double>(loop.cost) / 16;
}

std::int64_t pieces(std::int64_t count, std::int64_t size) { return ((count - 1) / size) + 1; }

// The iterations, in whole steps, that take about this long.
std::int64_t chunk_size(const ParallelLoop& loop, double cycles) {
  const std::int64_t step = std::max<std::int64_t>(loop.step, 1);
  const auto iterations = static_cast<std::int64_t>(cycles * 16 / static_cast<double>(loop.cost));
  return std::max<std::int64_t>(iterations / step, 1) * step;
}

int width_for(double cycles, std::int64_t most, Capacity capacity) {
  const double worthwhile = std::max(std::min<double>(cycles / cycles_per_thread, capacity.cores),
                                     cycles / cycles_per_surplus_thread);
  const auto limit = static_cast<double>(std::min<std::int64_t>(capacity.threads, most));
  return std::max(static_cast<int>(std::min(worthwhile, limit)), 1);
}

Split split_among(const ParallelLoop& loop, int width) {
  const double cycles = cycles_of(loop);
  if (width == 1) {
    return {1, cycles < longest_chunk_cycles ? loop.count : chunk_size(loop, longest_chunk_cycles)};
  }
  return {width, chunk_size(loop, std::clamp(cycles / (width * chunks_per_thread),
                                             shortest_chunk_cycles, longest_chunk_cycles))};
}

}  // namespace

Split plan_loop(const ParallelLoop& loop, Capacity capacity, ThreadCopies& copies,
                std::span<PageReservation* const> growing) {
  const double cycles = cycles_of(loop);
  Split best = split_among(loop, 1);
  if (cycles < 2 * cycles_per_thread) return best;
  const std::int64_t steps = pieces(loop.count, std::max<std::int64_t>(loop.step, 1));
  const int widest =
      width_for(cycles, loop.max_threads > 0 ? std::min(loop.max_threads, steps) : steps, capacity);
  copies.describe(loop, growing);
  const auto plan_copies = [&](Split split) {
    return copies.plan(split.width, pieces(loop.count, split.chunk));
  };
  double soonest = cycles;
  // No width can end before the work alone does.
  for (int width = widest; width > 1 && cycles / width < soonest; width = (width + 1) / 2) {
    const Split split = split_among(loop, width);
    const double time = (cycles / width) + plan_copies(split);
    if (time >= soonest) continue;
    soonest = time;
    best = split;
  }
  if (best.width > 1) plan_copies(best);
  return best;
}

Split plan_merge(std::int64_t count, DType type, int width, Capacity capacity) {
  const std::int64_t bytes = count * byte_size(type);
  const double cycles = cycles_per_merged_byte * static_cast<double>(bytes) * (width - 1);
  const int merging =
      width_for(cycles, std::min<std::int64_t>(width, bytes / shortest_stretch_bytes), capacity);
  const std::int64_t stretch =
      std::clamp(pieces(bytes, merging * shortest_stretch_bytes), std::int64_t{1},
                 longest_stretch_bytes / shortest_stretch_bytes);
  return {merging, stretch * shortest_stretch_bytes / byte_size(type)};
}

}  // namespace taichi_lite::cpu
