// A parallel loop over strided arrays of any rank, from which every op's kernels are made.
//
// One axis may be set apart: the one that an index or a segment runs along. The body sees each
// operand as a Line along that axis, and runs once for each of a number of items. This reverses
// `input` along `axis` and adds a bias, with one item for each position:
//
//   const auto generate = [](const WalkKernel& kernel) {
//     kernel.for_each([&](const Number& position, const Lines& operands) {
//       const Line& to = operands[0];
//       const Line& from = operands[1];
//       to.at(position) = from[from.length() - 1 - position] + kernel.scalar("bias");
//     });
//     return std::nullopt;
//   };
//   Walk(result.extents, {&result, &input}, axis, result.extents[axis])
//       .run(context, "reverse", {}, {{"bias", bias}}, generate);
//
// The other axes are joined where they follow one another in every operand, and the strides are
// arguments, so a handful of kernels serve all shapes. For contiguous arrays of shape
// (2, 3, 50, 4, 5) and axis 2, the loop is over 6 rows, 50 items and 20 columns. Neighbouring
// columns share a SIMD vector.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/ops/walk_kernel.h"

namespace taichi_lite::ops {

class Walk {
 public:
  // Traces the kernel. What it gives, if anything, is an i64 that `run` waits for and returns.
  using Generator = std::function<std::optional<Number>(const WalkKernel&)>;

  // Each operand has these extents, or larger ones, and outlives the walk. None that is written
  // overlaps another.
  Walk(const Sizes& extents, std::span<const Array* const> operands, int axis = -1,
       std::int64_t items = 1);
  Walk(const Sizes& extents, std::initializer_list<const Array*> operands, int axis = -1,
       std::int64_t items = 1)
      : Walk(extents, std::span(operands.begin(), operands.size()), axis, items) {}

  // The extent of the innermost axis, if that follows the one set apart, and otherwise 1.
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  // The number of positions on all the other axes that are not set apart.
  [[nodiscard]] std::int64_t rows() const { return product(outer_); }

  [[nodiscard]] bool is_same_in_every_column(std::size_t operand) const {
    const Stride kind = operands_.at(operand).kind;
    return !has_columns() || kind == Stride::zero || kind == Stride::no_memory;
  }
  // How many positions ahead to prefetch rows of this type, so that memory stays busy.
  [[nodiscard]] std::int64_t prefetch_distance(DType dtype) const;

  // For a body with loops of its own, whose length the compiler cannot know. SIMD lanes then hold
  // neighbouring columns, and `work`, in elements, decides whether threads are worth waking.
  void has_inner_loops(const Context& context, std::int64_t work, int most_lanes);

  // After that, for a walk with no columns: `for_each_row` gives the body this many lanes, which it
  // may lay along the axis.
  void has_lanes_along_axis(int lanes) { hints_.lanes = lanes; }

  // Launches the kernel. `name` and `choices` are its key in the context's cache, so they hold all
  // that `generate` depends on, which runs only for a new key. Nothing runs, and `otherwise` comes
  // back, if the walk is empty.
  std::int64_t run(Context& context, std::string_view name, std::initializer_list<int> choices,
                   std::initializer_list<ScalarArgument> scalars, const Generator& generate,
                   std::int64_t otherwise = 0) const;

 private:
  friend class WalkKernel;

  static constexpr int operand_limit = 6;
  // What is known, when the kernel compiles, of an operand's stride on the innermost loop.
  enum class Stride : std::uint8_t { zero, one, any, no_memory };

  struct Operand {
    const Array* array = nullptr;
    Stride kind = Stride::any;
  };

  [[nodiscard]] bool has_columns() const { return column_axis_ >= 0; }
  // What is known, when the kernel compiles, of a row's length in vectors.
  enum class Row : std::uint8_t { one_vector, part_of_one, any };
  [[nodiscard]] Row row() const;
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
