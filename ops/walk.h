// A parallel loop over strided arrays of any rank. Axes that follow one another in every operand
// are joined, and the strides are arguments, so a handful of kernels serve all shapes.
//
// One axis may be set apart: the one that an index or a segment runs along. The loop then visits
// each position on the other axes once for each of a number of items, and its body sees each
// operand as a fiber along that axis.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "taichi_lite/dsl/atomic.h"
#include "taichi_lite/dsl/builder.h"
#include "taichi_lite/dsl/math.h"
#include "taichi_lite/ops/context.h"

namespace taichi_lite::ops {

using Number = dsl::Value<dsl::Dynamic>;

Number constant(dsl::Builder& builder, DType dtype, Bits bits);

// One operand, as the body of a loop sees it. Positions are i64.
class Fiber {
 public:
  [[nodiscard]] Number operator[](const Number& position) const;
  // To assign to, or to update atomically.
  [[nodiscard]] dsl::Element<dsl::Dynamic> at(const Number& position) const;
  // The same two, for a walk that sets no axis apart.
  [[nodiscard]] Number value() const;
  [[nodiscard]] dsl::Element<dsl::Dynamic> place() const;

  [[nodiscard]] DType dtype() const { return buffer_ ? buffer_->type().dtype : base_.dtype(); }
  [[nodiscard]] const Number& length() const { return length_; }
  [[nodiscard]] bool is_same_in_every_column() const { return same_in_every_column_; }
  // The fiber that is this many columns on.
  [[nodiscard]] Fiber shifted(const Number& columns) const;

 private:
  friend class Program;

  Fiber(const std::optional<dsl::DynamicBuffer>& buffer, const Number& base, const Number& step,
        const Number& length, const Number& column_stride, bool same_in_every_column);
  [[nodiscard]] Fiber moved(const Number& offset) const;

  std::optional<dsl::DynamicBuffer> buffer_;
  Number base_;  // without a buffer, the value of every element
  Number step_;
  Number length_;
  Number column_stride_;
  bool same_in_every_column_;
};

using Fibers = std::vector<Fiber>;

class Walk;

// The kernel of a walk, while it is traced.
class Program {
 public:
  // With no axis set apart, the item is the element's position in row-major order.
  using Body = std::function<void(const Number& item, const Fibers& operands)>;
  using RowBody = std::function<void(const Number& item, const Number& lane, const Fibers&)>;

  Program(dsl::Builder& builder, const Walk& walk, int scalar_count);

  [[nodiscard]] dsl::Builder& builder() const { return builder_; }
  [[nodiscard]] Number integer(std::int64_t value) const;
  [[nodiscard]] const Number& scalar(int number) const { return scalars_.at(number); }

  void for_each(const Body& body) const;
  // As `for_each`, but over only the first columns, one for each lane. Within the body,
  // `for_columns` gives the shifts that take those lanes along the whole row.
  void for_each_row(const RowBody& body) const;
  void for_columns(const Number& lane, const std::function<void(const Number& shift)>& body) const;

 private:
  void loop(const std::optional<Number>& columns, const RowBody& body) const;

  dsl::Builder& builder_;
  const Walk& walk_;
  Fibers origins_;
  std::vector<std::vector<Number>> strides_;  // for each operand, on each outer axis
  std::vector<Number> counts_;                // the outer extents, the items, the columns
  std::vector<Number> scalars_;
};

class Walk {
 public:
  // What it gives, if anything, is an i64 that `run` waits for and returns.
  using Recipe = std::function<std::optional<Number>(const Program&)>;

  // Each operand has these extents, or larger ones, and outlives the walk. None that is written
  // overlaps another.
  Walk(const Sizes& extents, std::initializer_list<const Array*> operands, int axis = -1,
       std::int64_t items = 1);

  // The extent of the innermost axis, if that follows the one set apart, and otherwise 1.
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  // The number of positions on all the other axes that are not set apart.
  [[nodiscard]] std::int64_t rows() const { return product(outer_); }

  // For a body with loops of its own, whose length the compiler cannot know. SIMD lanes then hold
  // neighbouring columns, and `work`, in elements, decides whether threads are worth waking.
  void has_inner_loops(const Context& context, std::int64_t work, int most_lanes);

  // `name` and `choices` tell the recipe's code from that of any other. The recipe runs only when
  // that code is first needed. Nothing runs, and `otherwise` comes back, if the walk is empty.
  std::int64_t run(Context& context, std::string_view name, std::initializer_list<int> choices,
                   std::initializer_list<std::int64_t> scalars, const Recipe& recipe,
                   std::int64_t otherwise = 0) const;

 private:
  friend class Program;

  static constexpr int operand_limit = 5;
  // What is known, when the kernel compiles, of an operand's stride on the innermost loop.
  enum class Stride : std::uint8_t { zero, one, any, no_memory };

  struct Operand {
    const Array* array = nullptr;
    Stride kind = Stride::any;
  };

  [[nodiscard]] bool has_columns() const { return column_axis_ >= 0; }
  void end_columns();
  [[nodiscard]] Stride kind_of(const Array& array) const;
  [[nodiscard]] std::span<const Operand> operands() const {
    return std::span(operands_).first(operand_count_);
  }

  std::array<Operand, operand_limit> operands_;
  std::size_t operand_count_ = 0;
  int axis_;
  std::int64_t items_;
  Sizes outer_;       // the extents of the joined axes
  Sizes outer_axes_;  // the innermost of the operands' axes in each
  int column_axis_ = -1;
  std::int64_t columns_ = 1;
  ir::LoopHints hints_;
};

}  // namespace taichi_lite::ops
