// The parts of a logical load, store or atomic, and how accesses relate to one another.
#pragma once

#include <set>
#include <span>

#include "taichi_lite/ir/builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// The component, then the indices.
std::span<const ir::Value> address_of(const ir::Kernel& kernel, const ir::Node& access);

// Whether two addresses in one buffer differ in a constant.
bool are_apart(std::span<const ir::Value> first, std::span<const ir::Value> second);

// The buffers of which two iterations of this parallel loop may change the same element.
std::set<int> contended_buffers(const ir::Kernel& kernel, const ir::Graph& graph,
                                const ir::Node& loop);

// Builds accesses to one element.
struct Element {
  ir::Builder& builder;
  int buffer;
  DType dtype;
  ir::Values address;

  [[nodiscard]] ir::Value load() const;
  void store(ir::Value value) const;
  // Gives the old value.
  ir::Value update(ir::AtomicOp op, ir::Value value) const;  // NOLINT(modernize-use-nodiscard)
};

}  // namespace taichi_lite::passes::autodiff
