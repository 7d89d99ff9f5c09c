#include "taichi_lite/passes/autodiff/prepare/isolate_shared_variables.h"

#include <map>
#include <set>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

class Isolator : public Rewriter {
 public:
  Isolator(Kernel& kernel, const Graph& graph, int size_limit) : Rewriter(graph), kernel_(kernel) {
    for (const Node* node : graph.root.body) {
      if (node->op == Op::declare && kernel.variables[node->variable()].size <= size_limit) {
        outermost_.insert(node->variable());
      }
    }
  }

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) {
      rewrite_parallel(node);
    } else if (analysis::is_variable_access(node) && copies_.contains(node.variable())) {
      copy_with_variable(node, copies_.at(node.variable()));
    } else {
      copy(node);
    }
  }

  void assign(int to, int from) {
    GraphBuilder& b = builder();
    const Variable& variable = kernel_.variables[from];
    for (int k = 0; k < variable.size; ++k) {
      const Value index = b.integer(DType::i32, k);
      b.set(to, index, b.get(from, variable.dtype, index));
    }
  }

  void rewrite_parallel(const Node& loop) {
    walk(loop.regions[0], [&](const Node& node) {
      if (!analysis::changes_variable(node) || !outermost_.contains(node.variable())) return;
      if (!copies_.emplace(node.variable(), static_cast<int>(kernel_.variables.size())).second)
        return;
      kernel_.variables.push_back(kernel_.variables[node.variable()]);
    });
    for (const auto& [original, own] : copies_) {
      builder().declare(own);
      assign(own, original);
    }
    copy(loop);
    for (const auto& [original, own] : copies_) assign(original, own);
    copies_.clear();
  }

  Kernel& kernel_;
  std::set<int> outermost_;
  std::map<int, int> copies_;  // of the open parallel loop
};

}  // namespace

void isolate_shared_variables(Kernel& kernel, int size_limit) {
  for (Task& task : kernel.tasks) task.graph = Isolator(kernel, *task.graph, size_limit).run();
}

}  // namespace taichi_lite::passes::autodiff
