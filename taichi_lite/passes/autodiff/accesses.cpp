#include "taichi_lite/passes/autodiff/accesses.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

Values joined(Values address, Value value) {
  address.push_back(value);
  return address;
}

}  // namespace

std::span<const Value> address_of(const Kernel& kernel, const Node& access) {
  return std::span(access.operands).first(kernel.buffer(access.target).rank + 1);
}

bool are_apart(std::span<const Value> first, std::span<const Value> second) {
  for (std::size_t k = 0; k < first.size(); ++k) {
    const auto left = first[k]->integer();
    const auto right = second[k]->integer();
    if (left && right && left != right) return true;
  }
  return false;
}

std::set<int> contended_buffers(const Kernel& kernel, const Graph& graph, const Node& loop) {
  const analysis::Accesses accesses(kernel, loop.regions[0], {});
  const NodeMap<bool> invariant = analysis::invariant_values(graph, loop);
  std::set<int> contended;
  for (int number = 0; number < std::ssize(kernel.buffers); ++number) {
    const Buffer& buffer = kernel.buffer(number);
    if (buffer.kind != Buffer::Kind::local &&
        !analysis::changes_are_disjoint(loop, accesses.to(number), buffer.rank, invariant)) {
      contended.insert(number);
    }
  }
  return contended;
}

Value Element::load() const {
  return builder.append(Op::load, Type::of(dtype), address, {.target = buffer});
}

void Element::store(Value value) const {
  builder.append(Op::store, {}, joined(address, value), {.target = buffer});
}

Value Element::update(AtomicOp op, Value value) const {
  return builder.append(Op::atomic, value->type, joined(address, value),
                        {.target = buffer, .atomic = op});
}

}  // namespace taichi_lite::passes::autodiff
