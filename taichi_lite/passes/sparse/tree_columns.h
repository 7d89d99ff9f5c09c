// The columns of one sparse tree as buffers of a task, and the arithmetic on their indices.
// runtime/sparse/sparse_layout.h explains positions, pools and columns.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::passes {

// What `SparseLayout::split` and `join` compute with: values of one unsigned type.
struct IndexMath {
  [[nodiscard]] ir::Value constant(std::int64_t value) const {
    return builder.integer(type, value);
  }
  [[nodiscard]] ir::Value quotient(ir::Value value, std::int64_t by) const;
  [[nodiscard]] ir::Value remainder(ir::Value value, std::int64_t by) const;
  [[nodiscard]] ir::Value scale_add(ir::Value value, std::int64_t factor, ir::Value addend) const;

  ir::GraphBuilder& builder;
  DType type;
};

// A value that is not negative, as an i32 or i64. Lanes that were consecutive stay so.
ir::Scalar as_position(ir::GraphBuilder& builder, ir::Value value, DType type);
// Division of such a value.
ir::Scalar position_quotient(ir::Scalar position, std::int64_t by);
ir::Scalar position_remainder(ir::Scalar position, std::int64_t by);
// A serial loop over [0, count). A count of one leaves no loop.
void repeat(ir::Scalar count, const std::function<void(ir::Scalar index)>& body);

class TreeColumns {
 public:
  // Where the task deactivates cells, it zeroes whole items of the data columns, and those overlap
  // the fields in them.
  TreeColumns(ir::Kernel& kernel, ir::GraphBuilder& builder, int tree, bool deactivates);

  [[nodiscard]] ir::GraphBuilder& builder() const { return builder_; }
  [[nodiscard]] const ir::Tree& tree() const { return kernel_.tree(tree_); }
  [[nodiscard]] const sparse::SparseLayout& layout() const { return *tree().layout; }
  [[nodiscard]] IndexMath math() const { return {builder_, index_type_}; }
  [[nodiscard]] ir::Subject subject_for(int node) { return kernel_.subject_for({tree_, node}); }

  ir::Element item(int node, sparse::Role role, ir::Value index);
  ir::Element counter(int pool, sparse::Counter counter);
  void zero_item(int column, ir::Value index);

  // A buffer with the components of all these fields, in order, whose one index is a position.
  int add_fields(std::span<const int> fields, std::optional<int> stored_with);

 private:
  int buffer_of(int number);
  int add(ir::Buffer buffer);

  ir::Kernel& kernel_;
  ir::GraphBuilder& builder_;
  int tree_;
  bool deactivates_;
  DType index_type_ = DType::u32;
  std::map<int, int> buffers_;  // by column
  std::optional<int> first_data_;
};

}  // namespace taichi_lite::passes
