#include "taichi_lite/passes/autodiff/prepare/expose_scalars.h"

#include <map>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

class ScalarExposer : public Rewriter {
 public:
  ScalarExposer(const Graph& graph, int buffer) : Rewriter(graph), buffer_(buffer) {}

  // `positions` has the element for each argument slot.
  std::shared_ptr<const Graph> build(const std::map<std::int64_t, int>& positions) {
    GraphBuilder& b = builder();
    for (const Node& node : source().nodes) {
      if (node.op != Op::argument || !is_float(node.dtype()) || !positions.contains(node.immediate))
        continue;
      replace(&node, b.cast(element(positions.at(node.immediate)).load(), node.dtype()));
    }
    rewrite_body(source().root);
    const Values results = mapped(source().root.yields);
    for (int position = static_cast<int>(positions.size()); const Value result : results) {
      if (is_float(result->dtype())) element(position).store(b.cast(result, DType::f64));
      ++position;
    }
    return b.finish(results);
  }

 private:
  Element element(int position) {
    GraphBuilder& b = builder();
    return {b, buffer_, DType::f64, b.integer(DType::i32, 0), {b.integer(DType::i32, position)}};
  }

  int buffer_;
};

}  // namespace

int expose_scalars(Kernel& kernel, const std::vector<int>& parameters) {
  std::map<std::int64_t, int> positions;
  for (const int number : parameters) {
    const Parameter& parameter = kernel.parameter(number);
    for (int k = 0; k < parameter.slot_count(); ++k)
      positions.emplace(parameter.slot + k, static_cast<int>(positions.size()));
  }
  const int buffer = add_array(kernel, "scalars", DType::f64);
  kernel.tasks[0].graph = ScalarExposer(*kernel.tasks[0].graph, buffer).build(positions);
  mark_written_parameters(kernel);
  return buffer;
}

}  // namespace taichi_lite::passes::autodiff
