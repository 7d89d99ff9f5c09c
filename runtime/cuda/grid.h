// How many blocks a task is launched with, and how much shared memory each gets.
#pragma once

#include <cstdint>
#include <span>

#include "taichi_lite/runtime/cuda/kernel_abi.h"

namespace taichi_lite::cuda {

// The bytes of dynamic shared memory that a task takes with these arguments.
std::int64_t shared_memory_bytes(const TaskLaunch& task, const Signature& signature,
                                 std::span<const Slot> arguments);

// How many blocks to launch, given that shared memory and how many the whole GPU holds at once.
std::int64_t grid_size(const TaskLaunch& task, std::span<const Slot> arguments,
                       std::int64_t shared_bytes, std::int64_t resident_blocks);

}  // namespace taichi_lite::cuda
