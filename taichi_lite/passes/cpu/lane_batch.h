// Collects the scatters and atomics of vector code, so that one pass over the lanes does them all.
#pragma once

#include <vector>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

class LaneBatch {
 public:
  LaneBatch(ir::GraphBuilder& builder, const ir::Kernel& kernel, Variant variant)
      : builder_(builder), kernel_(kernel), variant_(variant) {}

  // Puts off a write or an update like `model`. Everything in a batch has the same mask.
  void add(const ir::Node& model, ir::Address address, ir::Values data, ir::Value mask);
  // Whether something that was put off may change the buffer.
  [[nodiscard]] bool touches(int buffer) const;
  // Emits the `per_lane` node. Returns the old values of the last update, if they are used.
  ir::Value flush();

 private:
  struct Entry {
    const ir::Node* model;
    ir::Address address;
    ir::Values data;
  };

  ir::GraphBuilder& builder_;
  const ir::Kernel& kernel_;
  Variant variant_;
  std::vector<Entry> entries_;
  ir::Value mask_ = nullptr;
};

}  // namespace taichi_lite::passes
