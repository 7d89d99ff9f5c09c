// Device memory, kept for reuse because the driver's own calls are slow and stall the GPU.
#pragma once

#include <cstdint>
#include <memory>

#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::cuda {

// Throws an Error of kind `out_of_memory` that says how much the GPU has.
[[noreturn]] void refuse_allocation(const Context& context, std::int64_t bytes);

// Any thread may use it, and its blocks may outlive it. All our work goes to one stream, so a
// block is reused at once. If it was exported, that stream first waits for all the others.
class Allocator {
 public:
  // At least this many spare bytes lie on each side of a block. They hold the word that an 8- or
  // 16-bit atomic swaps, and a stencil that strays just past an edge harms nothing.
  static constexpr std::int64_t padding = 256;

  explicit Allocator(std::shared_ptr<const Context> context);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  enum class Contents : std::uint8_t { zeroed, unspecified };

  // The block is aligned to 256 bytes. Throws an Error of kind `out_of_memory`, or `argument` for a
  // negative size.
  std::shared_ptr<Allocation> allocate(std::int64_t bytes, Contents contents);

  // Gives the unused blocks back to the driver.
  void release_cache();

 private:
  class Pool;
  class Block;

  std::shared_ptr<Pool> pool_;
};

}  // namespace taichi_lite::cuda
