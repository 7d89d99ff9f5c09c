// Which memory a piece of code touches, and which of it may be the same.
#pragma once

#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {

// Whether the node reads or changes a buffer, logically or physically.
inline bool is_access(const ir::Node& node) {
  return node.traits().addressing == ir::Addressing::logical ||
         node.traits().addressing == ir::Addressing::physical;
}

inline bool is_variable_access(const ir::Node& node) {
  return node.traits().addressing == ir::Addressing::variable;
}

inline bool changes_memory(const ir::Node& node) { return is_access(node) && node.traits().writes; }

inline bool reads_memory(const ir::Node& node) { return is_access(node) && node.traits().reads; }

inline bool changes_variable(const ir::Node& node) {
  return is_variable_access(node) && node.traits().writes;
}

// Whether the node asks or changes which cells of a sparse tree are active. Writes do that too, but
// are accesses.
inline bool is_tree_op(const ir::Node& node) {
  return node.subject.kind == ir::SubjectKind::tree_node;
}

inline bool deactivates(const ir::Node& node) {
  return node.op == ir::Op::deactivate || node.op == ir::Op::release_block;
}

// Whether the buffer has a scalar in that tree.
bool lies_in_tree(const ir::Buffer& buffer, int tree);

// Whether the access is an atomic whose rounding depends on the order of the updates.
inline bool rounds_by_order(const ir::Node& node) {
  return node.op == ir::Op::atomic && is_float(node.dtype()) &&
         (node.atomic == ir::AtomicOp::add || node.atomic == ir::AtomicOp::mul);
}

// Whether it is one, and the program counts on that order.
inline bool rounds_as_written(const ir::Kernel& kernel, const ir::Node& node) {
  return rounds_by_order(node) && !node.fast && kernel.iterations != ir::Iterations::independent;
}

// Whether it multiplies floats. Every other factor of 10, 0.1, 10, 0.1... overflows, though the
// product does not, so even fast math may not regroup them.
inline bool is_float_product(const ir::Kernel& kernel, const ir::Node& node) {
  return rounds_by_order(node) && node.atomic == ir::AtomicOp::mul &&
         kernel.iterations != ir::Iterations::independent;
}

// Whether one iteration's updates of this kind have to meet their element one by one, in order.
inline bool needs_program_order(const ir::Kernel& kernel, const ir::Node& node) {
  return rounds_as_written(kernel, node) || is_float_product(kernel, node);
}

// Whether the accesses are atomics of one reduction, whose results nothing uses. Any order of them
// leaves the same in memory, up to rounding.
bool is_one_reduction(const ir::Values& accesses);

// Whether any two of these logical accesses to a buffer plainly name the same scalar, or plainly
// not.
bool are_equal_or_apart(const ir::Values& accesses);

// Whether the region prints or may fail a check, and so shows the order in which it runs.
bool sends_messages(const ir::Region& region);

bool has_tree_ops(const ir::Region& region);

// Whether two buffers, or one with itself, may share a scalar.
bool may_alias(const ir::Kernel& kernel, Variant variant, int first, int second);

// A number that is equal for any two buffers that may alias, which is the form that LLVM takes. It
// is the storage, or `external_memory`.
inline constexpr int external_memory = -1;
int alias_class(const ir::Kernel& kernel, Variant variant, int buffer);

// The accesses in a region, nested ones included, buffer by buffer.
class Accesses {
 public:
  Accesses(const ir::Kernel& kernel, const ir::Region& region, Variant variant);

  [[nodiscard]] const ir::Values& to(int buffer) const {
    return accesses_[static_cast<std::size_t>(buffer)];
  }
  // Whether the region can reach one of the buffer's scalars by another name or index.
  [[nodiscard]] bool is_aliased(int buffer) const;
  // Whether the region deactivates cells of the buffer's tree, which sets them to zero.
  [[nodiscard]] bool is_deactivated(int buffer) const {
    return deactivated_[static_cast<std::size_t>(buffer)];
  }
  // Whether nothing in the region can change the buffer.
  [[nodiscard]] bool is_read_only(int buffer) const;

 private:
  const ir::Kernel& kernel_;
  Variant variant_;
  std::vector<ir::Values> accesses_;
  std::vector<bool> changed_;
  std::vector<bool> deactivated_;
};

}  // namespace taichi_lite::analysis
