// Where the elements of one scalar component of a field lie in an allocation.
#pragma once

#include <cstdint>
#include <vector>

namespace taichi_lite {

// One level of one axis. It adds `index[axis] / divisor % extent * stride` to the address, where
// the index counts from the field's origin.
struct Level {
  int axis = 0;
  std::int64_t divisor = 1;
  std::int64_t extent = 1;
  std::int64_t stride = 0;  // bytes; a multiple of the component's size
  bool operator==(const Level&) const = default;
};

// The path from the root of a layout tree to one of its leaves.
struct Placement {
  std::int64_t offset = 0;    // bytes; a multiple of the component's size
  std::vector<Level> levels;  // outermost first
  bool operator==(const Placement&) const = default;
};

}  // namespace taichi_lite
