// Runs a parallel loop on as many threads as repay their cost.
#pragma once

#include <atomic>
#include <cstdint>

#include "taichi_lite/runtime/cpu/chunk_queue.h"
#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cpu/thread_copies.h"
#include "taichi_lite/runtime/cpu/thread_pool.h"

namespace taichi_lite::cpu {

inline bool is_stopped(KernelContext& context) {
  return std::atomic_ref(context.stopped).load(std::memory_order_relaxed) != 0;
}

// One thread at a time may use it.
class Scheduler {
 public:
  Scheduler(int threads, int cores) : pool_(threads, cores), queue_(threads), copies_(threads) {}

  [[nodiscard]] int threads() const { return pool_.threads(); }

  // Does what `KernelServices::parallel_for` promises. It throws only before the first iteration.
  // `ThreadCopies::plan` describes `growing`.
  void run(KernelContext& context, const ParallelLoop& loop,
           std::span<PageReservation* const> growing = {});

 private:
  [[nodiscard]] int width_for(double cycles, std::int64_t most) const;
  void run_alone(KernelContext& context, const ParallelLoop& loop);
  void run_together(KernelContext& context, const ParallelLoop& loop, int width);
  void merge_copies(const ParallelLoop& loop, int width);

  ThreadPool pool_;
  ChunkQueue queue_;
  ThreadCopies copies_;
};

}  // namespace taichi_lite::cpu
