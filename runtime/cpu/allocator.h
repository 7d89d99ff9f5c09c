// Host memory for fields, arrays and per-thread copies.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "taichi_lite/runtime/cpu/pages.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::cpu {

inline constexpr std::int64_t cache_line = 64;

// Any thread may use it, and its blocks may outlive it.
class Allocator {
 public:
  // At least this many spare bytes lie on each side of a block, so that a stencil which strays
  // just past an edge harms nothing.
  static constexpr std::int64_t padding = 256;

  // The block is zeroed and starts on a cache line, and the pages of a large one are committed when
  // first touched. Throws an Error of kind `out_of_memory`, or `argument` for a negative size.
  std::shared_ptr<Allocation> allocate(std::int64_t bytes);
  // The same with unspecified contents, for results that come and go. A block that is not large
  // comes from the C library's heap, which reuses what NumPy and PyTorch have freed too, so that
  // its pages need not be faulted in again.
  std::shared_ptr<Allocation> allocate_uncleared(std::int64_t bytes);

 private:
  std::atomic<std::uint32_t> mapped_blocks_ = 0;
  PagePool pool_{PageAccess::read_write};
};

}  // namespace taichi_lite::cpu
