// Rectangular parts of a grid's index space.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace taichi_lite {

// For each axis, the first index and the one after the last. With no axes, it is one element.
using Box = std::vector<std::pair<std::int64_t, std::int64_t>>;

bool is_empty(const Box& box);
// The smallest box that holds both.
Box hull(Box first, const Box& second);

// A union of boxes. If it splinters into many, it grows into their hull, which keeps it quick.
class BoxSet {
 public:
  void add(Box box);
  // Removes the box's elements. Gives a box around those that were members, if any were.
  std::optional<Box> take(const Box& box);
  [[nodiscard]] const std::vector<Box>& boxes() const { return boxes_; }

 private:
  void limit_count();

  std::vector<Box> boxes_;
};

}  // namespace taichi_lite
