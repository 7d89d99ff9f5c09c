#include "taichi_lite/passes/normalize/drop_hints.h"

#include <algorithm>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_hint(const Node& node) { return node.traits().hint; }

class HintDropper : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (!is_hint(node)) {
      copy(node);
    } else if (node.op != Op::stop_gradient) {
      replace(&node, mapped(Hint(node).value()));
    }
  }
};

}  // namespace

void drop_hints(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (std::ranges::any_of(task.graph->nodes, is_hint))
      task.graph = HintDropper(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
