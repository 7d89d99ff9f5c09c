// Runs a kernel's grid.
#pragma once

#include <cstdint>
#include <vector>

#include "machine/global_memory.h"
#include "machine/kernel.h"
#include "machine/random.h"

namespace simulator {

struct Extent {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  std::uint64_t volume() const { return std::uint64_t{x} * y * z; }

  // The coordinate along an axis of the element with this number.
  std::uint32_t coordinate(std::uint64_t number, int axis) const {
    return axis == 0 ? number % x : axis == 1 ? number / x % y : number / x / y;
  }
};

struct Launch {
  const Kernel* kernel;
  Extent grid;
  Extent block;
  std::uint32_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
  std::uint64_t number;  // unique, and not zero
  int multiprocessors;
  int resident_blocks;  // on all multiprocessors together
  GlobalMemory* memory;
  Random* random;
};

// Throws a Failure that names the kernel, the line and the block.
void run_grid(Launch& launch);

}  // namespace simulator
