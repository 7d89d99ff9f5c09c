#include "taichi_lite/passes/autodiff/obstacles.h"

#include <utility>

namespace taichi_lite::passes::autodiff {

using namespace ir;

void refuse(const Kernel& kernel, const Node& node, const std::string& reason) {
  throw Error(ErrorKind::syntax,
              concatenate("cannot differentiate ", kernel.signature.name, "(): ", reason),
              kernel.locations[node.location]);
}

Value Obstacles::add(GraphBuilder& builder, const Node& node, std::string reason) {
  const int number = static_cast<int>(reasons_.size());
  reasons_.push_back(std::move(reason));
  return builder.get(number, node.dtype(), builder.integer(DType::i32, 0));
}

bool Obstacles::are_absent(const Graph& graph) {
  bool absent = true;
  walk(graph.root, [&](const Node& node) { absent = absent && node.op != Op::get; });
  return absent;
}

void Obstacles::check(const Kernel& kernel, const Graph& graph) const {
  walk(graph.root, [&](const Node& node) {
    if (node.op == Op::get) refuse(kernel, node, reasons_[node.variable()]);
  });
}

}  // namespace taichi_lite::passes::autodiff
