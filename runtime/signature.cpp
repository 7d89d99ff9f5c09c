#include "taichi_lite/runtime/signature.h"

#include <algorithm>
#include <cstdlib>

namespace taichi_lite {
namespace {

// An array's axes, those of its element included.
class Axes {
 public:
  Axes(const Parameter& parameter, std::span<const Slot> arguments)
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

Footprint footprint_of(const Parameter& parameter, std::span<const Slot> arguments) {
  const Slot address = arguments[static_cast<std::size_t>(parameter.slot)];
  if (parameter.kind == Parameter::Kind::memory) {
    return {address, address + static_cast<Slot>(parameter.bytes)};
  }
  const Axes axes(parameter, arguments);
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

}  // namespace

Variant variant_for(const Signature& signature, std::span<const Slot> arguments) {
  Variant variant;
  for (const Parameter& array : signature.parameters) {
    if (array.kind != Parameter::Kind::array) continue;
    const Footprint footprint = footprint_of(array, arguments);
    variant.strided |= footprint.strided;
    variant.wide |= footprint.wide;
    variant.aliased |= array.written && footprint.strided && Axes(array, arguments).may_repeat();
    for (const Parameter& other : signature.parameters) {
      const bool is_new_pair = other.kind == Parameter::Kind::memory ||
                               (other.kind == Parameter::Kind::array && &other < &array);
      if (is_new_pair && (array.written || other.written) && !variant.aliased) {
        variant.aliased = footprint.overlaps(footprint_of(other, arguments));
      }
    }
  }
  return variant;
}

}  // namespace taichi_lite
