// The kernel of a Walk while it is traced: its parameters, and the loops that a generator asks for.
// walk.h has an example.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "taichi_lite/ops/line.h"

namespace taichi_lite::ops {

class Walk;

// An i64 argument of a walk's kernel. Its value may differ from one launch to the next.
struct ScalarArgument {
  std::string_view name;  // a literal
  std::int64_t value = 0;
};

class WalkKernel {
 public:
  // With no axis set apart, the item is the element's position in row-major order.
  using Body = std::function<void(const Number& item, const Lines& operands)>;
  using RowBody = std::function<void(const Number& item, const Number& lane, const Lines&)>;

  WalkKernel(dsl::Builder& builder, const Walk& walk, std::span<const ScalarArgument> scalars);

  [[nodiscard]] dsl::Builder& builder() const { return builder_; }
  // An i64 constant.
  [[nodiscard]] Number integer(std::int64_t value) const;
  // The argument that `Walk::run` passes under this name.
  [[nodiscard]] const Number& scalar(std::string_view name) const;

  // The parallel loop over every row, item and column.
  void for_each(const Body& body) const;
  // For a body that has work to do once for a whole row, such as reading an index that all its
  // columns share. It visits only the first columns, one for each SIMD lane. Within the body,
  // `for_columns` gives the shifts that take those lanes along the whole row: 0, 8, 16 and so on
  // for 8 lanes, to pass to `Line::shifted`.
  void for_each_row(const RowBody& body) const;
  void for_columns(const Number& lane, const std::function<void(const Number& shift)>& body) const;
  // In such a body, on the CPU: asks the cache for all the columns at `position`.
  void prefetch_row(const Line& line, const Number& position) const;

 private:
  [[nodiscard]] Number columns() const;
  void loop(const std::optional<Number>& columns, const RowBody& body) const;

  dsl::Builder& builder_;
  const Walk& walk_;
  Lines origins_;                             // in the first row and column
  std::vector<std::vector<Number>> strides_;  // for each operand, on each outer axis
  std::vector<Number> counts_;                // the outer extents, the items, the columns
  std::vector<std::pair<std::string_view, Number>> scalars_;
};

}  // namespace taichi_lite::ops
