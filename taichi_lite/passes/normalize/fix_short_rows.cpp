#include "taichi_lite/passes/normalize/fix_short_rows.h"

#include <cstdint>
#include <map>
#include <vector>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class RowFixer : public Rewriter {
 public:
  // `lengths` goes by argument slot.
  RowFixer(const Graph& graph, const std::map<std::int64_t, int>& lengths) : Rewriter(graph) {
    for (const Node& node : graph.nodes) {
      if (node.op == Op::argument && lengths.contains(node.immediate))
        replace(&node, builder().integer(node.dtype(), lengths.at(node.immediate)));
    }
  }

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    const std::vector<Bounds> bounds = mapped_bounds(node);
    const bool is_fixed = bounds.back().end->is_constant() && !node.operands.back()->is_constant();
    const Attributes& attributes = node;
    builder().parallel(bounds, copy_region(node.regions[0]),
                       is_fixed ? over_plain_box(node) : attributes);
  }
};

}  // namespace

void fix_short_rows(Kernel& kernel, Variant variant) {
  std::map<std::int64_t, int> lengths;
  for (int number = 0; number < std::ssize(kernel.signature.parameters); ++number) {
    const Parameter& array = kernel.parameter(number);
    if (const int length = variant.short_row(number))
      lengths[array.extent_slot(array.rank - 1)] = length;
  }
  if (lengths.empty()) return;
  for (Task& task : kernel.tasks) task.graph = RowFixer(*task.graph, lengths).run();
}

}  // namespace taichi_lite::passes
