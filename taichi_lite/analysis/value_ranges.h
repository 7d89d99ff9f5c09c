// The least and the greatest value that each integer of a graph can have.
#pragma once

#include <array>
#include <cstddef>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::analysis {

// Both ends belong to it.
struct ValueRange {
  __extension__ using Number = __int128;  // holds every i64 and every u64

  Number least = 0;
  Number most = 0;

  // All the values of an integer type.
  static ValueRange of(DType type);
  [[nodiscard]] bool fits(DType type) const;
  bool operator==(const ValueRange&) const = default;
};

// Types, constants and the bounds of loops are what it starts from. The tests of branches and exits
// count in the code that they guard: `n` is positive within `while n > 0`.
class ValueRanges {
 public:
  explicit ValueRanges(const ir::Graph& graph);

  [[nodiscard]] ValueRange of(ir::Value value) const { return ranges_[value]; }
  // Of the first and the last operand of arithmetic, at the place where it stands.
  [[nodiscard]] ValueRange left_of(const ir::Node& node) const { return operands_[&node][0]; }
  [[nodiscard]] ValueRange right_of(const ir::Node& node) const { return operands_[&node][1]; }

 private:
  class Finder;

  ir::NodeMap<ValueRange> ranges_;
  ir::NodeMap<std::array<ValueRange, 2>> operands_;
};

}  // namespace taichi_lite::analysis
