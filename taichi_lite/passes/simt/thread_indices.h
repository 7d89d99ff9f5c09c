// Takes quotients and remainders of a thread's index apart into what a group of threads has in
// common and what differs between them. With `i = 256 * block + thread`:
//
//   i // 256          block
//   i % 16            thread % 16
//   i // 16 % 64      16 * block % 64 + thread // 16
//
// Later passes then see which values are the same in a block or a vector, and which are
// consecutive.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

// Whether the way that an integer is computed makes it a multiple of a power of two.
bool is_multiple_of(ir::Value value, std::int64_t power_of_two);

// The quotient or the remainder of `lane_index` by a constant.
struct ThreadSplit {
  std::int64_t row = 0;
  bool is_remainder = false;
};
std::optional<ThreadSplit> split_of_thread(const ir::Node& node);

class ThreadIndices {
 public:
  explicit ThreadIndices(ir::GraphBuilder& builder) : b_(builder) {}

  // Builds `base + offset`, where `base` is a multiple of `range` and the i32 `offset` is from 0 to
  // `range - 1`. The sum must not wrap.
  ir::Value sum(ir::Value base, ir::Value offset, std::int64_t range);
  // As the builder's, and simpler where an operand is such a sum.
  ir::Value arithmetic(ir::Op op, DType type, const ir::Values& operands);
  ir::Value binary(ir::Op op, ir::Value left, ir::Value right) {
    return arithmetic(op, left->dtype(), {left, right});
  }
  // The quotient and remainder of an unsigned value. With `fits_rows`, a `length` that is known
  // only at run time is a multiple of the range of such a sum.
  std::pair<ir::Value, ir::Value> divide_into_rows(ir::Value value, ir::Value length,
                                                   bool fits_rows);

 private:
  struct Sum {
    ir::Value base;
    ir::Value offset;
    std::int64_t range;
  };

  // Each gives null where it has no simpler form.
  ir::Value simplify(ir::Op op, DType type, Sum left, ir::Value right);
  ir::Value divide(ir::Op op, Sum left, std::int64_t divisor);

  ir::GraphBuilder& b_;
  std::unordered_map<ir::Value, Sum> sums_;
};

}  // namespace taichi_lite::passes
