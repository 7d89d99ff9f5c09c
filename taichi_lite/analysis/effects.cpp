#include "taichi_lite/analysis/effects.h"

#include <algorithm>

#include "taichi_lite/ir/element.h"

namespace taichi_lite::analysis {

using Kind = ir::Buffer::Kind;

bool is_one_reduction(const ir::Values& accesses) {
  const ir::AtomicOp op = accesses.front()->atomic;
  return reduction_of(op) && std::ranges::all_of(accesses, [&](ir::Value access) {
           return access->op == ir::Op::atomic && !access->used && access->atomic == op;
         });
}

bool are_equal_or_apart(const ir::Values& accesses) {
  return std::ranges::all_of(accesses, [&](ir::Value first) {
    return std::ranges::all_of(accesses, [&](ir::Value second) {
      const auto left = ir::LogicalAccess(*first).address();
      const auto right = ir::LogicalAccess(*second).address();
      return std::ranges::equal(left, right) || ir::differ_in_a_constant(left, right);
    });
  });
}

bool sends_messages(const ir::Region& region) {
  bool sends = false;
  walk(region, [&](const ir::Node& node) {
    sends = sends || node.subject.kind == ir::SubjectKind::message;
  });
  return sends;
}

bool has_tree_ops(const ir::Region& region) {
  bool found = false;
  walk(region, [&](const ir::Node& node) { found = found || is_tree_op(node); });
  return found;
}

bool lies_in_tree(const ir::Buffer& buffer, int tree) {
  return buffer.column_of == tree ||
         std::ranges::count(buffer.holders, tree, &ir::TreeNode::tree) > 0;
}

int alias_class(const ir::Kernel& kernel, Variant variant, int buffer) {
  const ir::Buffer& held = kernel.buffer(buffer);
  // No array can view the memory of a sparse tree.
  const bool is_external = held.kind == Kind::array ||
                           (held.kind == Kind::field && !held.is_sparse() && !held.column_of);
  return variant.aliased && is_external ? external_memory : kernel.storage_of(buffer);
}

bool may_alias(const ir::Kernel& kernel, Variant variant, int first, int second) {
  if (kernel.storage_of(first) == kernel.storage_of(second)) return true;
  // An array may lie over any field, but that brings two fields no closer to one another.
  return alias_class(kernel, variant, first) == alias_class(kernel, variant, second) &&
         (kernel.buffer(first).kind == Kind::array || kernel.buffer(second).kind == Kind::array);
}

Accesses::Accesses(const ir::Kernel& kernel, const ir::Region& region, Variant variant)
    : kernel_(kernel),
      variant_(variant),
      accesses_(kernel.buffers.size()),
      changed_(kernel.buffers.size()),
      deactivated_(kernel.buffers.size()) {
  const auto note_tree_change = [&](const ir::Node& node) {
    for (std::size_t number = 0; number < changed_.size(); ++number) {
      const ir::Buffer& buffer = kernel.buffers[number];
      if (!lies_in_tree(buffer, kernel.tree_node_of(node).tree)) continue;
      if (deactivates(node)) deactivated_[number] = true;
      if (deactivates(node) || buffer.is_bookkeeping) changed_[number] = true;
    }
  };
  walk(region, [&](const ir::Node& node) {
    if (is_tree_op(node) && node.traits().side_effect) note_tree_change(node);
    if (!is_access(node)) return;
    accesses_[static_cast<std::size_t>(node.buffer())].push_back(&node);
    if (changes_memory(node)) changed_[static_cast<std::size_t>(node.buffer())] = true;
  });
}

bool Accesses::is_aliased(int buffer) const {
  // An array with a stride of zero overlaps itself.
  if (variant_.aliased && kernel_.buffer(buffer).kind == Kind::array) return true;
  for (int other = 0; other < std::ssize(accesses_); ++other) {
    if (other != buffer && !to(other).empty() && may_alias(kernel_, variant_, buffer, other))
      return true;
  }
  return false;
}

bool Accesses::is_read_only(int buffer) const {
  for (int other = 0; other < std::ssize(accesses_); ++other) {
    if (changed_[static_cast<std::size_t>(other)] && may_alias(kernel_, variant_, buffer, other))
      return false;
  }
  return true;
}

}  // namespace taichi_lite::analysis
