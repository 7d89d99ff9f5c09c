#include "taichi_lite/runtime/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

namespace taichi_lite {
namespace {

// Every loop that is kept has two or more iterations, and their product fits in 63 bits.
constexpr std::size_t max_loops = 64;

template <std::int64_t Size>
void copy_row(std::byte* target, const std::byte* source, StridedCopy::Loop row) {
  if (row.target_stride == Size && row.source_stride == Size) {
    std::memcpy(target, source, static_cast<std::size_t>(row.extent * Size));
    return;
  }
  std::int64_t index = 0;
  if (constexpr std::int64_t block = 64 / Size;
      row.target_stride == Size && row.source_stride == 0 && row.extent >= block) {
    std::array<std::byte, 64> line{};
    for (std::size_t at = 0; at < line.size(); at += Size) std::memcpy(&line[at], source, Size);
    for (; index + block <= row.extent; index += block) {
      std::memcpy(target + (index * Size), line.data(), line.size());
    }
  }
  for (; index < row.extent; ++index) {
    std::memcpy(target + (index * row.target_stride), source + (index * row.source_stride), Size);
  }
}

template <std::int64_t Size>
void copy_rows(std::span<const StridedCopy::Loop> loops, std::byte* target, const std::byte* source,
               std::int64_t begin, std::int64_t end) {
  std::array<std::int64_t, max_loops> position{};
  const auto advance = [&](std::size_t level, std::int64_t steps) {
    position[level] += steps;
    target += steps * loops[level].target_stride;
    source += steps * loops[level].source_stride;
  };
  std::int64_t rest = begin;
  for (std::size_t level = 0; level < loops.size(); rest /= loops[level++].extent) {
    advance(level, rest % loops[level].extent);
  }
  while (true) {
    StridedCopy::Loop row = loops[0];
    row.extent = std::min(row.extent - position[0], end - begin);
    copy_row<Size>(target, source, row);
    begin += row.extent;
    if (begin == end) return;
    std::size_t level = 0;
    for (; level == 0 || position[level] + 1 == loops[level].extent; ++level) {
      advance(level, -position[level]);
    }
    advance(level, 1);
  }
}

}  // namespace

StridedCopy::StridedCopy(int size, std::span<const Loop> loops) : size_(size) {
  for (const Loop& loop : std::views::reverse(loops)) {
    count_ *= loop.extent;
    if (loop.extent == 1) continue;
    if (!loops_.empty()) {
      Loop& inner = loops_.back();
      if (loop.target_stride == inner.extent * inner.target_stride &&
          loop.source_stride == inner.extent * inner.source_stride) {
        inner.extent *= loop.extent;
        continue;
      }
    }
    loops_.push_back(loop);
  }
  if (loops_.empty()) loops_.push_back({1, size, size});
}

void StridedCopy::run(std::byte* target, const std::byte* source, std::int64_t begin,
                      std::int64_t end) const {
  switch (size_) {
    case 1: copy_rows<1>(loops_, target, source, begin, end); break;
    case 2: copy_rows<2>(loops_, target, source, begin, end); break;
    case 4: copy_rows<4>(loops_, target, source, begin, end); break;
    default: copy_rows<8>(loops_, target, source, begin, end); break;
  }
}

}  // namespace taichi_lite
