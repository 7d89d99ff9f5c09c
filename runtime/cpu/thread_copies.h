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
//
// A thread often touches little of a large copy. Merging therefore passes over the pieces of one
// that still hold the identity, and flags the others, which are all that the next launch fills.
class ThreadCopies {
 public:
  // The most memory that the copies of all threads take together.
  static constexpr std::int64_t memory_limit = std::int64_t{512} << 20;

  explicit ThreadCopies(int threads);

  // Names the loop that the following calls are about.
  //
  // `growing` may name, for each target, the column of a sparse tree that it lies in. Such a target
  // spans only what is committed. The blocks that it gains during the loop start as zeros, and so
  // do their copies, which serves every reduction: a maximum, say, is then at least zero in both.
  void describe(const ParallelLoop& loop, std::span<PageReservation* const> growing = {});
  // Decides which targets to copy when `width` threads run the loop in this many chunks. Returns an
  // estimate of the cycles by which the copies and the remaining atomics delay its end.
  double plan(int width, std::int64_t chunks);
  // Provides the planned memory. Where there is none to be had, every target is left to atomics.
  void reserve();

  // The `bases` for a thread that is about to run its first iteration. Every target that
  // `needs_merge` must then be merged whole before the next `reserve`.
  std::byte* const* enter(int thread);
  // If nothing is copied, `bases` that serve every thread and spare it `enter`. Otherwise null.
  [[nodiscard]] std::byte* const* shared_bases() const;
  // The `bases` for a loop that runs on the calling thread alone.
  std::byte* const* in_place(const ParallelLoop& loop);

  // Whether any worker has a copy of this target.
  [[nodiscard]] bool needs_merge(std::size_t target) const;
  // How many elements the target spans after the loop.
  [[nodiscard]] std::int64_t merged_count(std::size_t target) const;
  // Combines elements [begin, end) of the target's span from every copy, in thread order. Returns
  // the bytes of the copies that it did not pass over.
  std::int64_t merge(std::size_t target, std::int64_t begin, std::int64_t end) const;

  // The bytes that all threads have filled with an identity so far.
  [[nodiscard]] std::int64_t filled_bytes() const;

 private:
  static constexpr std::int64_t not_copied = -1;

  // Where a copy lies in a thread's memory, and what it starts as.
  struct Extent {
    std::int64_t begin;
    std::int64_t end;
    DType dtype;
    Reduction reduction;

    bool operator==(const Extent&) const = default;
  };

  struct alignas(cache_line) Thread {
    // Says whether the memory is as the last merge of that same copy left it. `keeps` asks to
    // remember the copy.
    bool occupy(const Extent& extent, bool keeps);

    std::shared_ptr<Allocation> memory;
    std::vector<std::byte*> bases;
    std::vector<Extent> tracked;  // the large copies that nothing has overwritten
    std::uint64_t entered = 0;    // the last launch that it took part in
    std::int64_t filled_bytes = 0;
  };

  [[nodiscard]] std::span<const Thread> workers() const {
    return std::span(threads_).subspan(1, width_ - 1);
  }
  [[nodiscard]] bool is_tracked(std::size_t target) const;
  [[nodiscard]] std::int64_t end_of(std::size_t target) const;
  void prepare_copy(Thread& thread, std::size_t target) const;
  void provide_memory();
  void provide_spares();

  Allocator allocator_;
  std::vector<Thread> threads_;
  std::vector<ReductionTarget> targets_;
  std::vector<PageReservation*> growing_;  // for each target, or null
  std::vector<std::int64_t> offsets_;      // of each target's copy in a thread's memory
  std::int64_t bytes_ = 0;                 // for each worker
  std::vector<std::byte*> null_bases_ = {nullptr};
  std::int64_t iterations_ = 0;
  std::size_t width_ = 1;
  std::uint64_t launch_ = 0;
  std::uint32_t generation_ = 0;
  // What the first `threads` are known to have, so that most launches need not ask each.
  struct {
    std::size_t threads = 0;
    std::size_t targets = 0;
    std::int64_t bytes = 0;
  } provided_;
};

}  // namespace taichi_lite::cpu
