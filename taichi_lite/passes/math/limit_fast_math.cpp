#include "taichi_lite/passes/math/limit_fast_math.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/math/rounding_needs.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class Limiter : public Rewriter {
 public:
  Limiter(const Graph& graph, const RoundingNeeds& needs) : Rewriter(graph), needs_(needs) {}

 private:
  void rewrite(const Node& node) override {
    if (node.category() == Category::arithmetic && !needs_.allows_fast_math(node))
      builder().set_fast_math(false);
    copy(node);
  }

  const RoundingNeeds& needs_;
};

}  // namespace

bool uses_fast_math(const Kernel& kernel) {
  return std::ranges::any_of(kernel.tasks, [](const Task& task) {
    return std::ranges::any_of(task.graph->nodes, &Node::fast);
  });
}

void limit_fast_math(Kernel& kernel, Variant variant, const Target& target) {
  // A GPU issues one instruction at a time, so each fused product saves a turn.
  const OtherSums sums = target.is_gpu ? OtherSums::fused : OtherSums::as_written;
  std::vector<Need> of_buffers(kernel.buffers.size());
  for (Task& task : std::views::reverse(kernel.tasks)) {
    const RoundingNeeds needs(kernel, *task.graph, variant, sums, of_buffers);
    if (std::ranges::any_of(task.graph->nodes, &Node::fast))
      task.graph = Limiter(*task.graph, needs).run();
  }
}

}  // namespace taichi_lite::passes
