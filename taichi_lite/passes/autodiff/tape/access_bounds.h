// The part of each field and array that certain accesses can touch in one launch.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "taichi_lite/passes/autodiff/tape/launch_ranges.h"
#include "taichi_lite/runtime/box.h"

namespace taichi_lite::passes::autodiff {

class AccessBounds {
 public:
  AccessBounds(const ir::Kernel& kernel, const AccessOrder& order, const ir::Values& accesses);

  // The buffers that the accesses name.
  [[nodiscard]] std::vector<int> buffers() const;
  // A box for each of those that is touched at all.
  [[nodiscard]] std::vector<std::pair<int, Box>> evaluate(const LaunchInputs& inputs) const;

 private:
  struct Axis {
    std::int64_t origin = 0;
    std::int64_t extent = 0;
    int extent_slot = -1;     // for an array
    std::size_t indices = 0;  // how many of the ranges are for this axis
  };
  struct Target {
    int buffer;
    std::vector<Axis> axes;
  };

  // Fills `targets_`, and gives their indices, axis by axis.
  ir::Values list_indices(const ir::Kernel& kernel, const ir::Values& accesses);

  std::vector<Target> targets_;
  LaunchRanges ranges_;
};

}  // namespace taichi_lite::passes::autodiff
