// The interface between generated CPU code and the runtime. Nothing throws across it.
#pragma once

#include <cstdint>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/reduction.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::cpu {

struct KernelContext;

// The largest frame that a function of a kernel may have.
inline constexpr std::int64_t frame_limit = std::int64_t{15} << 20;
// The stack that a kernel runs on, whichever thread launches it. The rest is for the services.
inline constexpr std::int64_t kernel_stack_bytes = frame_limit + (std::int64_t{1} << 20);

// Memory that a parallel loop only updates, with one reduction, and never reads.
struct ReductionTarget {
  std::byte* base;       // the address that the loop's offsets count from
  std::int64_t first;    // the lowest offset that it can touch, in elements
  std::int64_t count;    // how many elements it spans from there; 0 if it can have no copies
  std::int64_t updates;  // an estimate of those that one iteration makes; 0 for one in each range
  DType dtype;
  Reduction reduction;
  bool dense;  // no other data lies within the span
};

// Runs iterations [begin, end). `bases[k]` stands in for the base of target k and belongs to the
// calling thread alone. Where it is null, the code updates the target itself with atomics.
using RangeFunction = void (*)(KernelContext* context, std::int64_t begin, std::int64_t end,
                               std::byte* const* bases);

struct ParallelLoop {
  RangeFunction body;
  std::int64_t count;        // iterations; positive
  std::int64_t step;         // every range starts at a multiple of this
  std::int64_t cost;         // an estimate of the cycles that 16 iterations take; positive
  std::int64_t max_threads;  // 0 for no limit
  std::int64_t target_count;
  const ReductionTarget* targets;
};

struct KernelServices {
  // Returns when every iteration has run and the targets hold every update, or the kernel stopped.
  void (*parallel_for)(KernelContext* context, const ParallelLoop* loop);
  void (*print)(KernelContext* context, std::int64_t message, const Bits* values);
  // Records the first failure and sets `stopped`. The caller then returns.
  void (*fail)(KernelContext* context, std::int64_t message, const Bits* values);
  // As those of sparse::BlockEditor. `tree` is the address of the tree's handle. Once the kernel
  // has stopped, as it does when memory runs out, `claim_block` gives the discarded block.
  std::int32_t (*claim_block)(KernelContext* context, Slot tree, std::int64_t node,
                              std::int64_t position);
  void (*release_block)(KernelContext* context, Slot tree, std::int64_t node,
                        std::int64_t position);
};

struct KernelContext {
  const KernelServices* services;
  const Slot* arguments;
  Slot* scratch;         // `Signature::scratch_slots` of them, zeroed before the launch
  std::uint64_t seed;    // differs from launch to launch
  std::int64_t stopped;  // the kernel starts no further task once this is nonzero
};

using KernelFunction = void (*)(KernelContext* context);

}  // namespace taichi_lite::cpu
