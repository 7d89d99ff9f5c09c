#include "taichi_lite/runtime/cpu/scheduler.h"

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

double cycles_of(const ParallelLoop& loop) {
  return static_cast<double>(loop.count) * static_cast<double>(loop.cost) / 16;
}

// The iterations, in whole steps, that take about this long.
std::int64_t chunk_size(const ParallelLoop& loop, double cycles) {
  const std::int64_t step = std::max<std::int64_t>(loop.step, 1);
  const auto iterations = static_cast<std::int64_t>(cycles * 16 / static_cast<double>(loop.cost));
  return std::max<std::int64_t>(iterations / step, 1) * step;
}

}  // namespace

int Scheduler::width_for(double cycles, std::int64_t most) const {
  const double cores = pool_.cores();
  const double worthwhile =
      std::max(std::min(cycles / cycles_per_thread, cores), cycles / cycles_per_surplus_thread);
  return static_cast<int>(
      std::min({worthwhile, static_cast<double>(threads()), static_cast<double>(most)}));
}

void Scheduler::run(KernelContext& context, const ParallelLoop& loop,
                    std::span<PageReservation* const> growing) {
  const double cycles = cycles_of(loop);
  if (cycles >= 2 * cycles_per_thread) {
    const std::int64_t steps = ((loop.count - 1) / std::max<std::int64_t>(loop.step, 1)) + 1;
    const int width =
        width_for(cycles, loop.max_threads > 0 ? std::min(loop.max_threads, steps) : steps);
    // One thread needs neither copies nor atomics, which can outweigh all the others' help.
    if (width > 1 && copies_.plan(loop, width, growing) < cycles * (width - 1)) {
      run_together(context, loop, width);
      return;
    }
  }
  run_alone(context, loop);
}

void Scheduler::run_alone(KernelContext& context, const ParallelLoop& loop) {
  std::byte* const* const bases = copies_.in_place(loop);
  const std::int64_t size =
      cycles_of(loop) < longest_chunk_cycles ? loop.count : chunk_size(loop, longest_chunk_cycles);
  for (std::int64_t begin = 0; begin < loop.count && !is_stopped(context);) {
    const std::int64_t end = begin + std::min(size, loop.count - begin);
    loop.body(&context, begin, end, bases);
    begin = end;
  }
}

void Scheduler::run_together(KernelContext& context, const ParallelLoop& loop, int width) {
  const double chunk_cycles = std::clamp(cycles_of(loop) / (width * chunks_per_thread),
                                         shortest_chunk_cycles, longest_chunk_cycles);
  copies_.reserve();
  queue_.deal(loop.count, chunk_size(loop, chunk_cycles), width);
  pool_.run(width, [&](int thread) {
    ChunkQueue::Cursor cursor(queue_, thread);
    auto chunk = cursor.take();
    if (!chunk) return;
    std::byte* const* const bases = copies_.enter(thread);
    for (; chunk && !is_stopped(context); chunk = cursor.take()) {
      loop.body(&context, chunk->begin, chunk->end, bases);
    }
  });
  merge_copies(loop, width);
}

void Scheduler::merge_copies(const ParallelLoop& loop, int width) {
  constexpr std::int64_t block = 4096;  // elements; the target's part stays cached across copies
  for (std::size_t target = 0; target < static_cast<std::size_t>(loop.target_count); ++target) {
    if (!copies_.needs_merge(target)) continue;
    const std::int64_t count = copies_.merged_count(target);
    const int merging = width_for(static_cast<double>(count) * (width - 1),
                                  std::min<std::int64_t>(width, count / block));
    if (merging <= 1) {
      copies_.merge(target, 0, count);
      continue;
    }
    queue_.deal(count, block, merging);
    pool_.run(merging, [&](int thread) {
      ChunkQueue::Cursor cursor(queue_, thread);
      while (const auto chunk = cursor.take()) copies_.merge(target, chunk->begin, chunk->end);
    });
  }
}

}  // namespace taichi_lite::cpu
