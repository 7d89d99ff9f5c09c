// One operand of a Walk, as the body of its kernel sees it: the elements along the walk's axis,
// with the indices on all other axes fixed. For an array `a` and axis 1, a line is `a[i, :, j]`.
#pragma once

#include <optional>
#include <vector>

#include "taichi_lite/dsl/atomic.h"
#include "taichi_lite/dsl/builder.h"
#include "taichi_lite/dsl/math.h"

namespace taichi_lite::ops {

using Number = dsl::Value<dsl::Dynamic>;

Number constant(dsl::Builder& builder, DType dtype, Bits bits);

// Positions are i64.
class Line {
 public:
  [[nodiscard]] Number operator[](const Number& position) const;
  // To assign to, or to update atomically.
  [[nodiscard]] dsl::Element<dsl::Dynamic> at(const Number& position) const;
  // On the CPU: assigns past the cache, where the lanes make up whole aligned vectors.
  void stream(const Number& position, const Number& value) const;
  // The first two, for a walk that sets no axis apart.
  [[nodiscard]] Number value() const;
  [[nodiscard]] dsl::Element<dsl::Dynamic> place() const;

  [[nodiscard]] DType dtype() const { return buffer_ ? buffer_->type().dtype : base_.dtype(); }
  [[nodiscard]] const Number& length() const { return length_; }
  [[nodiscard]] bool has_memory() const { return buffer_.has_value(); }
  [[nodiscard]] bool is_same_in_every_column() const { return same_in_every_column_; }
  // The line that is this many columns on.
  [[nodiscard]] Line shifted(const Number& columns) const;
  // On the CPU only: asks the cache for the element at `position`, which need not exist. `column`
  // counts from the first of the row, whichever column this line is in.
  void prefetch(const Number& position, const Number& column) const;

 private:
  friend class WalkKernel;

  Line(const std::optional<dsl::DynamicBuffer>& buffer, const Number& base, const Number& row,
       const Number& step, const Number& length, const Number& column_stride,
       bool same_in_every_column);
  [[nodiscard]] Line moved(const Number& offset) const;

  std::optional<dsl::DynamicBuffer> buffer_;
  Number base_;  // the offset of position 0, or without a buffer the value of every element
  Number row_;   // that offset in the first column
  Number step_;  // from one position to the next
  Number length_;
  Number column_stride_;
  bool same_in_every_column_;
};

// One for each of a walk's operands, in their order.
using Lines = std::vector<Line>;

}  // namespace taichi_lite::ops
