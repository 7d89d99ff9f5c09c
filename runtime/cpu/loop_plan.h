// How many threads a loop gets, and in what chunks, by the compiler's estimate of its cost.
#pragma once

#include <cstdint>
#include <span>

#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/cpu/thread_copies.h"

namespace taichi_lite::cpu {

struct Split {
  int width;           // threads, the caller among them
  std::int64_t chunk;  // iterations or elements
};

// A device may be told to use more threads than it has cores.
struct Capacity {
  int threads;
  int cores;
};

// Takes the width at which the loop should end soonest. One thread needs neither copies nor
// atomics, and each further thread needs another copy, so that need not be the largest.
// Leaves `copies` planned for a width above one. `ThreadCopies::describe` explains `growing`.
Split plan_loop(const ParallelLoop& loop, Capacity capacity, ThreadCopies& copies,
                std::span<PageReservation* const> growing = {});

// For merging the copies that `width` threads have of `count` elements. Each merging thread takes
// a stretch of the target through all the copies.
Split plan_merge(std::int64_t count, DType type, int width, Capacity capacity);

}  // namespace taichi_lite::cpu
