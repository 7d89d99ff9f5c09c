// Builds logical accesses, and compares the elements that they name.
#pragma once

#include <span>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::ir {

// One scalar of a buffer, in the graph that is being built.
struct Element {
  GraphBuilder& builder;
  int buffer;
  DType dtype;
  Value component;
  Values indices = {};
  bool keeps_inactive = false;  // for its writes; see Attributes

  // The same place in a buffer of the same shape and type.
  [[nodiscard]] Element in(int other) const {
    return {builder, other, dtype, component, indices, keeps_inactive};
  }

  [[nodiscard]] Value load() const;
  void store(Value value) const;

  // Both give the old value. The second takes all the atomic's attributes but its buffer, and
  // (value) or (expected, value).
  Value update(AtomicOp op, Value value) const;
  Value update(Attributes attributes, std::span<const Value> data) const;
};

// Whether two addresses in one buffer have different constants in some place, as those of `x[i, 0]`
// and `x[j, 1]` do.
bool differ_in_a_constant(std::span<const Value> first, std::span<const Value> second);

}  // namespace taichi_lite::ir
