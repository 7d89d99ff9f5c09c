#include "taichi_lite/analysis/effects.h"

#include <algorithm>

namespace taichi_lite::analysis {

using Kind = ir::Buffer::Kind;

bool is_one_reduction(const ir::Values& accesses) {
  const ir::AtomicOp op = accesses.front()->atomic;
  return reduction_of(op) && std::ranges::all_of(accesses, [&](ir::Value access) {
           return access->op == ir::Op::atomic && !access->used && access->atomic == op;
         });
}

bool sends_messages(const ir::Region& region) {
  bool sends = false;
  walk(region, [&](const ir::Node& node) {
    sends = sends || node.subject.kind == ir::SubjectKind::message;
  });
  return sends;
}

int alias_class(const ir::Kernel& kernel, Variant variant, int buffer) {
  const Kind kind = kernel.buffer(buffer).kind;
  const bool is_external = kind == Kind::array || kind == Kind::field;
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
      changed_(kernel.buffers.size()) {
  walk(region, [&](const ir::Node& node) {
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
