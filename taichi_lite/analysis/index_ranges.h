// The ranges of indices that follow a loop's counter.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::analysis {

// Knows the loops whose bounds are small constants, and those over the cells of a list.
class IndexRanges {
 public:
  IndexRanges(const ir::Kernel& kernel, const ir::Graph& graph);

  // A number that `index - origin` stays below in any access, if it is also never negative.
  [[nodiscard]] std::optional<std::int64_t> end_of(ir::Value index, std::int64_t origin) const;

 private:
  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  std::map<ir::Value, Range> counters_;
};

// Whether the condition is of the kind that `lower_sparse` puts around a write, which nearly always
// holds: that indices are in range, or that a list has room.
bool is_range_test(const ir::Kernel& kernel, ir::Value condition);

}  // namespace taichi_lite::analysis
