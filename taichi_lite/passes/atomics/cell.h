// The ways to access one scalar in memory, for the passes that write atomics out.
#pragma once

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

class Cell {
 public:
  Cell(ir::GraphBuilder& builder, int buffer, DType type, ir::Address address,
       std::int64_t displacement = 0)
      : builder_(builder),
        place_{.immediate = displacement, .subject = ir::Subject::buffer(buffer)},
        type_(type),
        address_(address) {}
  // The scalar that an `update` changes, at an address in the builder's graph.
  Cell(ir::GraphBuilder& builder, const ir::Node& update, ir::Address address)
      : Cell(builder, update.buffer(), update.dtype(), address, update.immediate) {}

  [[nodiscard]] ir::Value read() const { return read(false); }
  [[nodiscard]] ir::Value read_relaxed() const { return read(true); }
  void write(ir::Value value) const;

  // One atomic instruction on the type of its data. Both give the old value.
  ir::Value update(ir::AtomicOp op, const ir::Values& data) const;
  // A compare-and-swap loop, which starts from a value that the scalar has held.
  ir::Value update_by_swapping(ir::AtomicOp op, ir::Value operand, ir::Value seen) const;

 private:
  [[nodiscard]] ir::Value read(bool relaxed) const;

  ir::GraphBuilder& builder_;
  ir::Attributes place_;
  DType type_;
  ir::Address address_;
};

}  // namespace taichi_lite::passes
