#include "taichi_lite/passes/autodiff/prepare/stop_gradients.h"

#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// As in Taichi, the whole block is covered, and a function's body is part of its caller's block.
void find_stopped(const Region& region, std::set<int>& buffers) {
  for (const Node* node : region.body) {
    if (node->op == Op::stop_gradient) buffers.insert(node->buffer());
    if (node->op == Op::scope) find_stopped(node->regions[0], buffers);
  }
}

class GradientStopper : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite_body(const Region& region) override {
    std::set<int> outer = stopped_;
    find_stopped(region, stopped_);
    Rewriter::rewrite_body(region);
    stopped_ = std::move(outer);
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::stop_gradient) return;
    copy(node);
    if (!analysis::reads_memory(node) || !stopped_.contains(node.buffer()) ||
        !is_float(node.dtype()))
      return;
    GraphBuilder& b = builder();
    replace(&node, b.binary(Op::with_derivative, mapped(&node), b.real(node.dtype(), 0)));
  }

  std::set<int> stopped_;
};

}  // namespace

void stop_gradients(Kernel& kernel) {
  for (Task& task : kernel.tasks) task.graph = GradientStopper(*task.graph).run();
}

}  // namespace taichi_lite::passes::autodiff
