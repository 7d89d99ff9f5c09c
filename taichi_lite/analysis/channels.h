// Finds the loops that do the same to every channel of their pixels. A pixel is an element that is
// a vector or a matrix, or else the last axis of a buffer of scalars.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

struct Channels {
  // How many there are if the body has code for each. It is 0 if the loop's last axis counts them.
  std::int64_t unrolled = 0;
  // The accesses that move along the row of pixels, each with its channel if that is a constant.
  std::unordered_map<ir::Value, std::int64_t> accesses;
};

// The position in `LogicalAccess::address()` of what picks the channel.
std::size_t channel_position(const ir::Buffer& buffer);

// Rows of pixels run along this axis of the parallel loop, which is the last or the one before it.
// The index on that axis may serve only to pick pixels, at distances that do not depend on it. No
// two buffers of the kernel may overlap.
std::optional<Channels> find_channels(const ir::Kernel& kernel, const ir::Graph& graph,
                                      std::size_t axis);

}  // namespace taichi_lite::analysis
