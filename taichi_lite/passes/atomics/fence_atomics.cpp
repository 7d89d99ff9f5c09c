#include "taichi_lite/passes/atomics/fence_atomics.h"

#include <algorithm>
#include <set>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class Fencer : public Rewriter {
 public:
  Fencer(const Graph& graph, const std::set<int>& locks) : Rewriter(graph), locks_(locks) {}

 private:
  void rewrite(const Node& node) override {
    const bool is_fenced = analysis::is_access(node) && locks_.contains(node.buffer());
    if (is_fenced && node.traits().writes) builder().fence();
    copy(node);
    if (is_fenced && node.traits().reads) builder().fence();
  }

  const std::set<int>& locks_;
};

// A fence takes a GPU hundreds of cycles. A counter that only hands out places to write needs none.
bool may_pass_data(const Kernel& kernel, const Node& loop, Variant variant,
                   const std::set<int>& locks) {
  if (locks.size() > 1 || !analysis::awaited_atomics(loop.regions[0]).empty()) return true;
  const analysis::Accesses accesses(kernel, loop.regions[0], variant);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (kernel.buffer(buffer).kind == Buffer::Kind::local || accesses.is_read_only(buffer))
      continue;
    if (std::ranges::count(accesses.to(buffer), Op::load, &Node::op) > 0) return true;
  }
  return false;
}

}  // namespace

void fence_atomics(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    std::set<int> locks;
    walk(task.graph->root, [&](const Node& node) {
      if (node.op == Op::atomic && node.used && !node.relaxed) locks.insert(node.buffer());
    });
    // A counter in shared memory hands out places, and a barrier publishes what is written there.
    if (analysis::awaited_atomics(task.graph->root).empty()) {
      std::erase_if(locks,
                    [&](int each) { return kernel.buffer(each).kind == Buffer::Kind::shared; });
    }
    if (!locks.empty() &&
        may_pass_data(kernel, analysis::parallel_loop(*task.graph), variant, locks))
      task.graph = Fencer(*task.graph, locks).run();
  }
}

}  // namespace taichi_lite::passes
