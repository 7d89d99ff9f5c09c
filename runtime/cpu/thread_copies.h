// The private copies of reduction targets that spare a parallel loop its atomics.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cpu/reservation.h"

namespace taichi_lite::cpu {

// Thread 0 updates a copied target in place, and every other thread updates a copy of its own.
// The memory is kept from loop to loop.
class ThreadCopies {
 public:
  // The most memory that the copies of all threads take together.
  static constexpr std::int64_t memory_limit = std::int64_t{512} << 20;

  explicit ThreadCopies(int threads);

  // Decides which of the loop's targets to copy when `width` threads run it. Returns an estimate
  // of the cycles, summed over the threads, that the copies and the remaining atomics add.
  //
  // `growing` may name, for each target, the column of a sparse tree that it lies in. Such a target
  // spans only what is committed. The blocks that it gains during the loop start as zeros, and so
  // do their copies, which serves every reduction: a maximum, say, is then at least zero in both.
  double plan(const ParallelLoop& loop, int width, std::span<PageReservation* const> growing = {});
  // Provides the planned memory. Where there is none to be had, every target is left to atomics.
  void reserve();

  // The `bases` for a thread that is about to run its first iteration.
  std::byte* const* enter(int thread);
  // The `bases` for a loop that runs on the calling thread alone.
  std::byte* const* in_place(const ParallelLoop& loop);

  // Whether any worker has a copy of this target.
  [[nodiscard]] bool needs_merge(std::size_t target) const;
  // How many elements the target spans after the loop.
  [[nodiscard]] std::int64_t merged_count(std::size_t target) const;
  // Combines elements [begin, end) of the target's span from every copy, in thread order.
  void merge(std::size_t target, std::int64_t begin, std::int64_t end) const;

 private:
  static constexpr std::int64_t not_copied = -1;

  struct alignas(cache_line) Thread {
    std::shared_ptr<Allocation> memory;
    std::vector<std::byte*> bases;
    bool entered = false;
  };

  [[nodiscard]] std::span<const Thread> workers() const {
    return std::span(threads_).subspan(1, width_ - 1);
  }
  void provide_memory();
  void provide_spares();

  Allocator allocator_;
  std::vector<Thread> threads_;
  std::vector<ReductionTarget> targets_;
  std::vector<PageReservation*> growing_;  // for each target, or null
  std::vector<std::int64_t> offsets_;      // of each target's copy in a thread's memory
  std::int64_t bytes_ = 0;                 // for each worker
  std::size_t width_ = 1;
};

}  // namespace taichi_lite::cpu
