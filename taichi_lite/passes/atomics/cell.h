// The ways to access one scalar in memory, for the passes that write atomics out.
#pragma once

#include "taichi_lite/ir/builder.h"

namespace taichi_lite::passes {

class Cell {
 public:
  Cell(ir::Builder& builder, int buffer, DType type, ir::Value pointer, ir::Value offset,
       std::int64_t displacement = 0)
      : builder_(builder),
        place_{.immediate = displacement, .target = buffer},
        type_(type),
        pointer_(pointer),
        offset_(offset) {}
  // The scalar that an `update` changes, at a pointer and an offset in the builder's graph.
  Cell(ir::Builder& builder, const ir::Node& update, ir::Value pointer, ir::Value offset)
      : Cell(builder, update.target, update.dtype(), pointer, offset, update.immediate) {}

  [[nodiscard]] ir::Value read() const { return read(false); }
  [[nodiscard]] ir::Value read_relaxed() const { return read(true); }
  void write(ir::Value value) const;

  // One atomic instruction on the type of its operands. Both give the old value.
  ir::Value update(ir::AtomicOp op, const ir::Values& operands) const;
  // A compare-and-swap loop, which starts from a value that the scalar has held.
  ir::Value update_by_swapping(ir::AtomicOp op, ir::Value operand, ir::Value seen) const;

 private:
  [[nodiscard]] ir::Value read(bool relaxed) const;

  ir::Builder& builder_;
  ir::Attributes place_;
  DType type_;
  ir::Value pointer_;
  ir::Value offset_;
};

}  // namespace taichi_lite::passes
