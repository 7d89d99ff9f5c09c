#include "taichi_lite/runtime/placement.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace taichi_lite {
namespace {

using Sizes = std::span<const std::int64_t>;

struct HostSum {
  [[nodiscard]] std::int64_t index(int axis) const {
    return indices[static_cast<std::size_t>(axis)] - origin[static_cast<std::size_t>(axis)];
  }
  static std::int64_t quotient(std::int64_t cell, std::int64_t divisor) { return cell / divisor; }
  static std::int64_t remainder(std::int64_t cell, std::int64_t extent) { return cell % extent; }
  void add(std::int64_t cell, std::int64_t stride) { offset += cell * stride; }
  void add_bytes(std::int64_t bytes) { offset += bytes; }

  Sizes indices;
  Sizes origin;
  std::int64_t offset = 0;
};

bool divides(const Level& level, int axis) { return level.axis == axis && level.extent > 1; }

// Null for an axis of one index.
auto* outermost_level(auto& levels, int axis) {
  const auto found =
      std::ranges::find_if(levels, [&](const Level& level) { return divides(level, axis); });
  return found == levels.end() ? nullptr : &*found;
}

// A copy to or from the host walks the levels, through an array that has the field's extents.
std::string_view nesting_defect(const std::vector<Level>& levels, Sizes extents, int scalar_bytes) {
  constexpr std::string_view mismatch = "a field's layout does not match its extents";
  std::vector<std::int64_t> counted(extents.size(), 1);
  std::int64_t inner_bytes = scalar_bytes;
  for (const Level& level : std::views::reverse(levels)) {
    std::int64_t& count = counted[static_cast<std::size_t>(level.axis)];
    if (level.divisor != count || __builtin_mul_overflow(count, level.extent, &count)) {
      return mismatch;
    }
    if (level.extent > 1 && level.stride < inner_bytes) return "a field's elements overlap";
    inner_bytes += (level.extent - 1) * level.stride;
  }
  return std::ranges::equal(counted, extents) ? "" : mismatch;
}

}  // namespace

Placement Placement::strided(Sizes extents, Sizes strides) {
  Placement placement;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    placement.levels.push_back({static_cast<int>(axis), 1, extents[axis], strides[axis]});
  }
  return placement;
}

std::int64_t Placement::offset_of(Sizes indices, Sizes origin) const {
  HostSum sum{indices, origin};
  locate(sum);
  return sum.offset;
}

Placement Placement::merged() const {
  Placement result{offset};
  for (const Level& level : levels) {
    if (level.extent == 1) continue;
    const auto outer = std::ranges::find_if(result.levels, [&](const Level& held) {
      return held.axis == level.axis && held.divisor == level.divisor * level.extent &&
             held.stride == level.stride * level.extent;
    });
    if (outer == result.levels.end()) {
      result.levels.push_back(level);
    } else {
      *outer = {level.axis, level.divisor, outer->extent * level.extent, level.stride};
    }
  }
  return result;
}

std::int64_t Placement::element_count() const {
  std::int64_t count = 1;
  for (const Level& level : levels) count *= level.extent;
  return count;
}

std::int64_t Placement::last_offset() const {
  std::int64_t last = offset;
  for (const Level& level : levels) last += (level.extent - 1) * level.stride;
  return last;
}

bool Placement::is_contiguous(std::int64_t element_bytes) const {
  std::int64_t stride = element_bytes;
  for (const Level& level : std::views::reverse(levels)) {
    if (level.stride != stride) return false;
    stride *= level.extent;
  }
  return std::ranges::is_sorted(levels, {}, &Level::axis);
}

// The levels of an axis act as one if each steps over the whole of the next.
std::optional<std::int64_t> Placement::uniform_stride(int axis) const {
  std::optional<std::int64_t> stride;
  for (const Level& level : levels) {
    if (!divides(level, axis)) continue;
    if (level.divisor == 0) return 0;  // an inner level is empty
    if (!stride) stride = level.stride / level.divisor;
    if (level.stride != *stride * level.divisor) return std::nullopt;
  }
  return stride.value_or(0);
}

std::optional<std::int64_t> Placement::innermost_stride(int axis) const {
  for (const Level& level : levels) {
    if (divides(level, axis) && level.divisor == 1) return level.stride;
  }
  return std::nullopt;
}

std::int64_t Placement::block_extent(int axis) const {
  const Level* const outermost = outermost_level(levels, axis);
  return outermost == nullptr ? 1 : outermost->divisor;
}

void Placement::slice(int axis, std::int64_t first, std::int64_t end) {
  Level* const outermost = outermost_level(levels, axis);
  if (outermost == nullptr) return;
  offset += first / outermost->divisor * outermost->stride;
  outermost->extent = (end - first) / outermost->divisor;
}

std::vector<StridedCopy::Loop> Placement::loops_from(Sizes array_strides) const {
  std::vector<StridedCopy::Loop> loops;
  loops.reserve(levels.size() + 1);  // a caller may add one over the components
  for (const Level& level : levels) {
    loops.push_back({level.extent, level.stride,
                     level.divisor * array_strides[static_cast<std::size_t>(level.axis)]});
  }
  return loops;
}

std::string_view Placement::defect(Sizes extents, int scalar_bytes,
                                   std::int64_t allocation_bytes) const {
  constexpr std::string_view misaligned = "a field is not aligned";
  if (offset < 0) return "a field starts before its memory";
  if (offset % scalar_bytes != 0) return misaligned;
  // This is `last_offset()`, summed with a test against overflow before each step.
  std::int64_t last = offset;
  for (const Level& level : levels) {
    if (level.axis < 0 || level.axis >= std::ssize(extents) || level.divisor <= 0 ||
        level.extent <= 0 || level.stride < 0 ||
        level.stride > (std::numeric_limits<std::int64_t>::max() - last) / level.extent) {
      return "a field's layout is impossible";
    }
    if (level.stride % scalar_bytes != 0) return misaligned;
    last += (level.extent - 1) * level.stride;
  }
  if (std::ranges::find(extents, 0) != extents.end()) return {};
  if (last > allocation_bytes - scalar_bytes) return "a field ends after its memory";
  return nesting_defect(levels, extents, scalar_bytes);
}

}  // namespace taichi_lite
