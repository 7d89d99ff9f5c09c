// Where the elements of one scalar component of a field lie in an allocation. The host, the
// compiler and the module loader all ask here, so that only this file and its .cpp know what a
// level does to an address.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/strided_copy.h"

namespace taichi_lite {

// One level of one axis. It adds `index[axis] / divisor % extent * stride` to the address, where
// the index counts from the field's origin. Twelve f32s in blocks of four have two levels:
//
//   {.axis = 0, .divisor = 4, .extent = 3, .stride = 16}   picks the block
//   {.axis = 0, .divisor = 1, .extent = 4, .stride = 4}    picks the cell within it
struct Level {
  int axis = 0;
  std::int64_t divisor = 1;
  std::int64_t extent = 1;
  std::int64_t stride = 0;  // bytes; a multiple of the component's size
  bool operator==(const Level&) const = default;
};

// The address of one element while it is summed, in the host's integers or in the IR's values.
// `index` gives the element's index on an axis, counted from the origin, in whatever type the other
// three take. `add` moves the address by that many strides, and `add_bytes` by a constant.
template <typename Sum>
concept AddressSum = requires(Sum& sum, int axis, std::int64_t constant) {
  { sum.quotient(sum.index(axis), constant) } -> std::same_as<decltype(sum.index(axis))>;
  { sum.remainder(sum.index(axis), constant) } -> std::same_as<decltype(sum.index(axis))>;
  sum.add(sum.index(axis), constant);
  sum.add_bytes(constant);
};

// The path from the root of a layout tree to one of its leaves. Offsets and strides are in bytes.
struct Placement {
  std::int64_t offset = 0;    // of the first element; a multiple of the component's size
  std::vector<Level> levels;  // outermost first
  bool operator==(const Placement&) const = default;

  // One level for each axis, as an array has.
  static Placement strided(std::span<const std::int64_t> extents,
                           std::span<const std::int64_t> strides);

  // The address formula: moves `sum` from the start of the allocation to the element. An index that
  // is out of range wraps around. A caller that rules those out passes the field's `extents`, and
  // saves the remainder on the outermost level of each axis.
  void locate(AddressSum auto& sum, std::span<const std::int64_t> extents = {}) const {
    sum.add_bytes(offset);
    for (const Level& level : levels) {
      auto cell = sum.index(level.axis);
      if (level.divisor != 1) cell = sum.quotient(cell, level.divisor);
      if (extents.empty() ||
          level.divisor * level.extent < extents[static_cast<std::size_t>(level.axis)]) {
        cell = sum.remainder(cell, level.extent);
      }
      sum.add(cell, level.stride);
    }
  }
  // That formula on the host. `origin` holds the first index on each axis.
  [[nodiscard]] std::int64_t offset_of(std::span<const std::int64_t> indices,
                                       std::span<const std::int64_t> origin) const;

  // The same addresses from fewer levels: those of an axis that follow one another in memory are
  // joined, and those of one cell dropped.
  [[nodiscard]] Placement merged() const;

  // Both count an empty axis as having one index.
  [[nodiscard]] std::int64_t element_count() const;
  [[nodiscard]] std::int64_t last_offset() const;

  // Whether elements of this size follow one another in row-major order, with no gaps.
  [[nodiscard]] bool is_contiguous(std::int64_t element_bytes) const;
  // From any index on the axis to the next, or nothing if blocks make that vary. It is 0 for an
  // axis of one index.
  [[nodiscard]] std::optional<std::int64_t> uniform_stride(int axis) const;
  // From an index to the next within the smallest block. Nothing for an axis of one index.
  [[nodiscard]] std::optional<std::int64_t> innermost_stride(int axis) const;

  // How many indices of the axis its largest block holds. It is 1 where there are no blocks.
  [[nodiscard]] std::int64_t block_extent(int axis) const;
  // Keeps the indices [first, end) of the axis, and counts them from 0 again. Both are multiples of
  // `block_extent(axis)`.
  void slice(int axis, std::int64_t first, std::int64_t end);

  // The loops that copy an array with these strides into the elements, starting at `offset`.
  [[nodiscard]] std::vector<StridedCopy::Loop> loops_from(
      std::span<const std::int64_t> array_strides) const;

  // For a placement that was read from a file: why it does not give each element of such a field
  // a scalar of its own within the allocation. Empty if it does, and only then is the rest safe.
  [[nodiscard]] std::string_view defect(std::span<const std::int64_t> extents, int scalar_bytes,
                                        std::int64_t allocation_bytes) const;
};

// The bytes from each component of an element to the next, or `if_scalar` where there is only one.
// Nothing unless they lie evenly spaced in one allocation, with the same levels. A component is a
// pair of something that identifies its allocation, and its placement.
template <typename Component>
std::optional<std::int64_t> component_spacing(const std::vector<Component>& components,
                                              std::int64_t if_scalar) {
  const auto& [first_allocation, first] = components.front();
  const std::int64_t spacing =
      components.size() > 1 ? components[1].placement.offset - first.offset : if_scalar;
  for (std::size_t next = 1; next < components.size(); ++next) {
    const auto& [allocation, placement] = components[next];
    if (allocation != first_allocation || placement.levels != first.levels ||
        placement.offset - components[next - 1].placement.offset != spacing) {
      return std::nullopt;
    }
  }
  return spacing;
}

}  // namespace taichi_lite
