#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::analysis {

using Kind = ir::Buffer::Kind;

bool sends_messages(const ir::Region& region) {
  bool sends = false;
  walk(region, [&](const ir::Node& node) {
    sends = sends || node.op == ir::Op::print || node.op == ir::Op::check;
  });
  return sends;
}

bool may_alias(const ir::Kernel& kernel, Variant variant, int first, int second) {
  if (first == second) return true;
  const Kind a = kernel.buffer(first).kind;
  const Kind b = kernel.buffer(second).kind;
  const auto is_external = [](Kind kind) { return kind == Kind::array || kind == Kind::field; };
  return variant.aliased && is_external(a) && is_external(b) &&
         (a == Kind::array || b == Kind::array);
}

Accesses::Accesses(const ir::Kernel& kernel, const ir::Region& region, Variant variant)
    : kernel_(kernel),
      variant_(variant),
      accesses_(kernel.buffers.size()),
      changed_(kernel.buffers.size()) {
  walk(region, [&](const ir::Node& node) {
    if (!is_access(node)) return;
    accesses_[static_cast<std::size_t>(node.target)].push_back(&node);
    if (changes_memory(node)) changed_[static_cast<std::size_t>(node.target)] = true;
  });
}

bool Accesses::is_aliased(int buffer) const {
  if (!variant_.aliased) return false;
  // An array with a stride of zero overlaps itself.
  if (kernel_.buffer(buffer).kind == Kind::array) return true;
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
