#include "taichi_lite/passes/gpu/widen_accesses.h"

#include <algorithm>
#include <numeric>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/coalesce_accesses.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

int divisor_of(const Node& node, const NodeMap<int>& known) {
  if (node.type.kind != Type::Kind::scalar || is_float(node.dtype()) || node.dtype() == DType::u1)
    return 1;
  switch (node.op) {
    case Op::constant:
      return std::gcd(static_cast<int>(node.bits() % widest_access_bytes), widest_access_bytes);
    case Op::add:
    case Op::sub: return std::min(known[node.left()], known[node.right()]);
    case Op::mul: return std::min(known[node.left()] * known[node.right()], widest_access_bytes);
    case Op::neg:
    case Op::cast:
    case Op::index_cast: return known[node.operand()];
    case Op::select: return std::min(known[Select(node).if_true()], known[Select(node).if_false()]);
    default: return 1;
  }
}

class Aligner : public Rewriter {
 public:
  Aligner(const Kernel& kernel, const Graph& graph)
      : Rewriter(graph), kernel_(kernel), divisors_(find_known_divisors(graph)) {}

 private:
  void rewrite(const Node& node) override {
    if ((node.op != Op::read && node.op != Op::write) ||
        !is_always_aligned(kernel_.buffer(node.buffer()))) {
      copy(node);
      return;
    }
    const PhysicalAccess access(node);
    const int bytes = divisors_[access.offset()] * byte_size(kernel_.buffer(node.buffer()).dtype);
    Attributes aligned = node;
    aligned.alignment = std::max(node.alignment, std::min(bytes, widest_access_bytes));
    const Address address = mapped_address(node);
    if (node.op == Op::write)
      return builder().write(address, mapped(access.mask()), aligned, mapped(access.data()));
    replace(node.results, builder().read(address, mapped(access.mask()), aligned,
                                         node.results[0]->type, access.run_length()));
  }

  const Kernel& kernel_;
  NodeMap<int> divisors_;
};

}  // namespace

NodeMap<int> find_known_divisors(const Graph& graph) {
  NodeMap<int> known(graph, 1);
  // Nodes are stored in order of definition, leaves included.
  for (const Node& node : graph.nodes) known[&node] = divisor_of(node, known);
  return known;
}

bool is_always_aligned(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::field || buffer.kind == Buffer::Kind::shared;
}

void widen_accesses(Kernel& kernel, Variant variant, const Target& target) {
  coalesce_accesses(kernel, variant, target);
  for (Task& task : kernel.tasks) task.graph = Aligner(kernel, *task.graph).run();
}

}  // namespace taichi_lite::passes
