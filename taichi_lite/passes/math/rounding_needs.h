// Finds what the uses of each float need it to have in common with the one that rounding as written
// gives.
#pragma once

#include <cstdint>
#include <vector>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// A set of flags, which starts empty.
using Need = std::uint8_t;

// What becomes of the sums that no serial loop accumulates: those that atomics add up, in an order
// that changes from run to run anyway, and those of 16 terms or more that are written out.
enum class OtherSums : std::uint8_t { as_written, fused };

class RoundingNeeds {
 public:
  // `of_buffers` has what the later tasks need, and gains what this one does.
  RoundingNeeds(const ir::Kernel& kernel, const ir::Graph& graph, Variant variant, OtherSums sums,
                std::vector<Need>& of_buffers);

  [[nodiscard]] bool allows_fast_math(const ir::Node& node) const;
  // Whether it goes into a rounding, a remainder or a cast to an integer.
  [[nodiscard]] bool reaches_integer(const ir::Node& node) const;

 private:
  ir::NodeMap<Need> needs_;
};

}  // namespace taichi_lite::passes
