// Copies scalars between two strided arrangements in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace taichi_lite {

class StridedCopy {
 public:
  struct Loop {
    std::int64_t extent;         // positive
    std::int64_t target_stride;  // bytes
    std::int64_t source_stride;  // bytes; 0 repeats the source
  };

  // `size` is 1, 2, 4 or 8 bytes, and the outermost loop comes first.
  StridedCopy(int size, std::span<const Loop> loops);

  [[nodiscard]] std::int64_t count() const { return count_; }
  // Copies scalars [begin, end), counted in the order of the loops.
  void run(std::byte* target, const std::byte* source, std::int64_t begin, std::int64_t end) const;

 private:
  int size_;
  std::int64_t count_ = 1;
  std::vector<Loop> loops_;  // innermost first, with neighbours fused where they can be
};

}  // namespace taichi_lite
