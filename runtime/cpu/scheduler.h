// Runs a parallel loop on as many threads as repay their cost.
#pragma once

#include <atomic>
#include <cstdint>

#include "taichi_lite/runtime/cpu/chunk_queue.h"
#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cpu/loop_history.h"
#include "taichi_lite/runtime/cpu/loop_plan.h"
#include "taichi_lite/runtime/cpu/thread_copies.h"
#include "taichi_lite/runtime/cpu/thread_pool.h"

namespace taichi_lite::cpu {

inline bool is_stopped(KernelContext& context) {
  return std::atomic_ref(context.stopped).load(std::memory_order_relaxed) != 0;
}

// Timings can only keep a planned team out of a loop, and they never change its chunks. The caller
// then runs those in order, as it does when no worker arrives in time, so timings add no result
// that the loop could not have had before.
//
// One thread at a time may use it.
class Scheduler {
 public:
  Scheduler(int threads, int cores) : pool_(threads, cores), queue_(threads), copies_(threads) {}

  [[nodiscard]] int threads() const { return pool_.threads(); }
  void borrow(const OpenMpTeam& team) { pool_.borrow(team); }

  // Does what `KernelServices::parallel_for` promises. It throws only for lack of memory.
  // `ThreadCopies::describe` explains `growing`.
  void run(KernelContext& context, const ParallelLoop& loop,
           std::span<PageReservation* const> growing = {});

 private:
  [[nodiscard]] Capacity capacity() const { return {pool_.threads(), pool_.cores()}; }
  void run_alone(KernelContext& context, const ParallelLoop& loop, ChunkQueue::Chunk range,
                 std::int64_t chunk);
  void race_alone(KernelContext& context, const ParallelLoop& loop, Split split, Seconds limit,
                  LoopHistory& history);
  void run_together(KernelContext& context, const ParallelLoop& loop, std::int64_t begin,
                    Split split);
  void merge_copies(const ParallelLoop& loop, int width);

  ThreadPool pool_;
  ChunkQueue queue_;
  ThreadCopies copies_;
  LoopHistories histories_;
};

}  // namespace taichi_lite::cpu
