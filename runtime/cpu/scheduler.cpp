#include "taichi_lite/runtime/cpu/scheduler.h"

#include <algorithm>

namespace taichi_lite::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// With fewer chunks, the first alone would be too much of the loop.
constexpr std::int64_t fewest_raced_chunks = 16;
// The share of the time to beat by which the caller may lag, since iterations differ in cost.
constexpr double tolerated_lag = 0.125;

bool threads_meet(const ParallelLoop& loop) {
  return std::any_of(loop.targets, loop.targets + loop.target_count,
                     [](const ReductionTarget& target) { return target.updates > 0; });
}

}  // namespace

void Scheduler::run(KernelContext& context, const ParallelLoop& loop,
                    std::span<PageReservation* const> growing) {
  const Split split = plan_loop(loop, capacity(), copies_, growing);
  if (split.width == 1) return run_alone(context, loop, {0, loop.count}, split.chunk);
  // Iterations that have a thread each may be waiting for one another.
  const std::int64_t chunks = loop.count / split.chunk;
  if (chunks < fewest_raced_chunks || chunks <= split.width) {
    return run_together(context, loop, 0, split);
  }
  LoopHistory& history = histories_.of(loop, split.width);
  if (const auto limit = history.time_to_beat(threads_meet(loop))) {
    return race_alone(context, loop, split, *limit, history);
  }
  const Clock::time_point start = Clock::now();
  run_together(context, loop, 0, split);
  history.record_team(Clock::now() - start);
}

void Scheduler::run_alone(KernelContext& context, const ParallelLoop& loop, ChunkQueue::Chunk range,
                          std::int64_t chunk) {
  std::byte* const* const bases = copies_.in_place(loop);
  for (std::int64_t begin = range.begin; begin < range.end && !is_stopped(context);) {
    const std::int64_t end = begin + std::min(chunk, range.end - begin);
    loop.body(&context, begin, end, bases);
    begin = end;
  }
}

void Scheduler::race_alone(KernelContext& context, const ParallelLoop& loop, Split split,
                           Seconds limit, LoopHistory& history) {
  // Reading the clock takes as long as a short chunk, so the legs between readings grow.
  const std::int64_t longest_leg = loop.count / split.chunk / 4 * split.chunk;
  const Clock::time_point start = Clock::now();
  std::int64_t done = 0;
  bool is_in_time = true;
  while (is_in_time && done < loop.count) {
    const std::int64_t leg = done == 0 ? split.chunk : std::min(done, longest_leg / 2) * 2;
    const std::int64_t end = done + std::min(leg / split.chunk * split.chunk, loop.count - done);
    run_alone(context, loop, {done, end}, split.chunk);
    done = end;
    const double progress = static_cast<double>(done) / static_cast<double>(loop.count);
    is_in_time = Clock::now() - start <= limit * std::min(progress + tolerated_lag, 1.0);
  }
  history.record_alone(is_in_time);
  if (done < loop.count) run_together(context, loop, done, split);
}

void Scheduler::run_together(KernelContext& context, const ParallelLoop& loop, std::int64_t begin,
                             Split split) {
  copies_.reserve();
  queue_.deal({begin, loop.count}, split.chunk, split.width);
  std::byte* const* const shared = copies_.shared_bases();
  pool_.run(split.width, [this, &context, body = loop.body, shared](int thread) {
    // The captures lie on the caller's stack, beside what it writes for every chunk.
    KernelContext* const own_context = &context;
    const RangeFunction own_body = body;
    ChunkQueue::Cursor cursor(queue_, thread);
    auto chunk = cursor.take();
    if (!chunk) return;
    std::byte* const* const bases = shared != nullptr ? shared : copies_.enter(thread);
    for (; chunk && !is_stopped(*own_context); chunk = cursor.take()) {
      own_body(own_context, chunk->begin, chunk->end, bases);
    }
  });
  merge_copies(loop, split.width);
}

void Scheduler::merge_copies(const ParallelLoop& loop, int width) {
  for (std::size_t target = 0; target < static_cast<std::size_t>(loop.target_count); ++target) {
    if (!copies_.needs_merge(target)) continue;
    const std::int64_t count = copies_.merged_count(target);
    const Split split = plan_merge(count, loop.targets[target].dtype, width, capacity());
    if (split.width == 1) {
      copies_.merge(target, 0, count);
      continue;
    }
    queue_.deal({0, count}, split.chunk, split.width);
    pool_.run(split.width, [&](int thread) {
      ChunkQueue::Cursor cursor(queue_, thread);
      while (const auto chunk = cursor.take()) copies_.merge(target, chunk->begin, chunk->end);
    });
  }
}

}  // namespace taichi_lite::cpu
