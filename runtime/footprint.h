// Which memory an argument reaches, read from its slots. It is inline because every launch asks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite {

// An array's axes, those of its element included.
class ArrayAxes {
 public:
  ArrayAxes(const Parameter& parameter, std::span<const Slot> arguments)
      : parameter_(parameter), arguments_(arguments) {}

  [[nodiscard]] int count() const { return parameter_.rank + parameter_.shape.rank; }
  [[nodiscard]] std::int64_t extent(int axis) const {
    if (axis < parameter_.rank) return read(parameter_.extent_slot(axis));
    return axis == parameter_.rank ? parameter_.shape.rows : parameter_.shape.columns;
  }
  [[nodiscard]] std::int64_t stride(int axis) const { return read(parameter_.stride_slot(axis)); }

  // Whether two indices may name one scalar. They cannot when each stride steps past all that the
  // smaller ones reach, which holds for every slice and transpose of a contiguous array.
  [[nodiscard]] bool may_repeat() const {
    for (int axis = 0; axis < count(); ++axis) {
      if (extent(axis) == 1) continue;
      const std::int64_t step = std::abs(stride(axis));
      std::int64_t reach = 0;
      for (int other = 0; other < count(); ++other) {
        const std::int64_t other_step = std::abs(stride(other));
        if (other != axis && other_step <= step) reach += other_step * (extent(other) - 1);
      }
      if (reach >= step) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] std::int64_t read(int slot) const {
    return static_cast<std::int64_t>(arguments_[static_cast<std::size_t>(slot)]);
  }

  const Parameter& parameter_;
  std::span<const Slot> arguments_;
};

// The memory that an array or memory parameter covers.
struct Footprint {
  Slot begin = 0;  // addresses; equal when it covers nothing
  Slot end = 0;
  bool strided = false;
  bool wide = false;

  [[nodiscard]] bool overlaps(const Footprint& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

inline Footprint footprint_of(const Parameter& parameter, std::span<const Slot> arguments) {
  const Slot address = arguments[static_cast<std::size_t>(parameter.slot)];
  if (parameter.kind == Parameter::Kind::memory) {
    if (parameter.grows) return {};  // no array can view it
    return {address, address + static_cast<Slot>(parameter.bytes)};
  }
  const ArrayAxes axes(parameter, arguments);
  Footprint footprint;
  std::int64_t below = 0;  // scalars
  std::int64_t above = 1;
  Slot contiguous = 1;
  for (int axis = axes.count() - 1; axis >= 0; --axis) {
    const std::int64_t extent = axes.extent(axis);
    if (extent == 0) return {};
    if (extent == 1) continue;
    const std::int64_t stride = axes.stride(axis);
    footprint.strided |= static_cast<Slot>(stride) != contiguous;
    // A broadcast axis reaches nowhere, but its indices must fit all the same.
    footprint.wide |= extent >= narrow_offset_limit;
    contiguous *= static_cast<Slot>(extent);
    (stride < 0 ? below : above) += std::abs(stride) * (extent - 1);
  }
  const auto size = static_cast<Slot>(byte_size(parameter.dtype));
  footprint.wide |= below + above >= narrow_offset_limit;
  footprint.begin = address - (static_cast<Slot>(below) * size);
  footprint.end = address + (static_cast<Slot>(above) * size);
  return footprint;
}

}  // namespace taichi_lite
