// The interface between generated PTX and the runtime.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::cuda {

// Every task takes one parameter by value: this header, followed by the argument slots if there
// are at most `inline_slot_limit` of them.
struct LaunchHeader {
  std::uint64_t scratch;    // address of `Signature::scratch_slots` slots, zeroed before the launch
  std::uint64_t seed;       // the same as the CPU gives a launch
  std::uint64_t mailbox;    // address of the Mailbox
  std::uint64_t arguments;  // address of the slots, when there are too many to follow
};

inline constexpr int inline_slot_limit = 500;

// Carries messages to the host. Its first three words are zero before a launch that has messages.
//
// A record is a message's number and then its values, one word each. The thread that changes
// `stopped` from 0 to 1 writes one to `failure`, and later tasks return at once. To print, a thread
// adds its record's length to `printed` and, if the sum is at most `print_capacity`, writes the
// record at the old count and adds the length to `stored`.
struct Mailbox {
  static constexpr std::size_t failure_capacity = 1021;
  static constexpr std::size_t print_capacity = std::size_t{1} << 21;

  std::uint64_t stopped;
  std::uint64_t printed;
  std::uint64_t stored;
  std::array<std::uint64_t, failure_capacity> failure;
  std::array<std::uint64_t, print_capacity> prints;
};

// A reduction target that each block may keep a copy of in shared memory.
struct SharedTarget {
  std::int64_t bytes = 0;  // of the whole target or, for an array, of one element
  int array = -1;          // the parameter whose extents multiply that, if any
};

// A task's dynamic shared memory is the sum of those targets, each rounded up to 16 bytes, that
// still fit under this limit when taken in order. The code finds its copies by the same rule.
inline constexpr std::int64_t shared_memory_limit = 32768;

// The most shared memory that a function may declare.
inline constexpr std::int64_t static_shared_limit = 49152;

// A GPU's own scheduler keeps the blocks that run close together in memory, and evens out their
// costs, better than a loop in each thread does. More than this gains little, and a grid's threads
// can still be counted in 31 bits.
inline constexpr std::int64_t most_extra_waves = 63;

// One entry function. Grids and blocks are one-dimensional, and any number of blocks is right.
struct TaskLaunch {
  std::string entry;
  int block_size = 1;  // a multiple of 32, or 1 for a serial task, which runs as one block
  std::int64_t iterations = -1;  // negative if only the device can tell
  std::vector<SharedTarget> shared_targets;
  // Dynamic shared memory for the task's shared arrays, where they exceed `static_shared_limit`.
  // Such a task has no shared targets.
  std::int64_t array_bytes = 0;
  // Where `iterations` is negative, an estimate of it: the scale times the i32 arguments in these
  // slots, over the divisor. There is none if the scale is 0.
  std::int64_t count_scale = 0;
  std::vector<int> count_slots = {};
  std::int64_t count_divisor = 1;
  // The grid may have so many times more blocks than the GPU holds at once.
  std::int64_t extra_waves = 0;
};

struct Program {
  std::string ptx;
  std::vector<TaskLaunch> tasks;
};

}  // namespace taichi_lite::cuda
