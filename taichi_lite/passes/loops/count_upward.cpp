#include "taichi_lite/passes/loops/count_upward.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// The position among the carried values of an index that the loop tests first, and counts down.
std::optional<std::size_t> find_descent(const Node& node) {
  if (node.op != Op::loop) return std::nullopt;
  const Loop loop(node);
  const auto exit = std::ranges::find_if_not(loop.body().body, &Node::is_movable);
  if (exit == loop.body().body.end() || (*exit)->op != Op::exit_if) return std::nullopt;
  const Value done = Exit(**exit).condition();
  for (std::size_t k = 0; done->op == Op::less_equal && k < loop.carried().size(); ++k) {
    const Value index = loop.carried()[k];
    const Value next = loop.next()[k];
    if (done->left() == index && analysis::precedes(done->right(), node) &&
        is_signed_integer(index->dtype()) && next->op == Op::add && next->left() == index &&
        next->right()->integer() == -1) {
      return k;
    }
  }
  return std::nullopt;
}

class CounterReverser : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value complement(Value value) {
    return builder().binary(Op::sub, builder().integer(value->dtype(), -1), value);
  }

  void rewrite(const Node& node) override {
    const std::optional<std::size_t> position = find_descent(node);
    if (!position) return copy(node);
    GraphBuilder& b = builder();
    const Loop loop(node);
    const Value done =
        Exit(**std::ranges::find(loop.body().body, Op::exit_if, &Node::op)).condition();
    const Value end = complement(mapped(done->right()));
    Values initial = mapped(loop.initial());
    initial[*position] = complement(initial[*position]);
    const auto iteration = [&](const Values& carried) {
      const Value counter = carried[*position];
      replace(loop.carried(), carried);
      replace(loop.carried()[*position], complement(counter));
      replace(done, b.binary(Op::less_equal, end, counter));
      for (const Node* inner : loop.body().body) {
        if (inner != done) visit(*inner);
      }
      Values next = mapped(loop.next());
      next[*position] = b.binary(Op::add, counter, b.integer(counter->dtype(), 1));
      return next;
    };
    replace(node.results, b.loop(std::move(initial), iteration, node));
  }
};

}  // namespace

void count_upward(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    bool descends = false;
    walk(task.graph->root, [&](const Node& node) { descends = descends || find_descent(node); });
    if (task.parallel && descends) task.graph = CounterReverser(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
