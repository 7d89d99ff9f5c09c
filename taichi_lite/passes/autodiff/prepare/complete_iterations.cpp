#include "taichi_lite/passes/autodiff/prepare/complete_iterations.h"

#include <algorithm>
#include <span>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"
#include "taichi_lite/passes/autodiff/obstacles.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Each exit nests the rest of its loop one level deeper, and the passes recurse on nesting.
constexpr int exit_limit = 200;

class IterationCompleter : public Rewriter {
 public:
  IterationCompleter(const Kernel& kernel, const Graph& graph) : Rewriter(graph), kernel_(kernel) {}

 private:
  // The new loop carries the old one's arguments, whether it is done, and its results.
  Values state(Values arguments, bool done, const Values& results) {
    arguments.push_back(builder().boolean(done));
    arguments.insert(arguments.end(), results.begin(), results.end());
    return arguments;
  }

  Values zeros(const Values& models) {
    Values constants;
    for (const Value model : models) constants.push_back(builder().constant(model->dtype(), 0));
    return constants;
  }

  Values rewrite_rest(const Node& loop, std::span<const Node* const> nodes) {
    const Region& body = loop.regions[0];
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      if (nodes[k]->op != Op::exit_if) {
        visit(*nodes[k]);
        continue;
      }
      const Exit exit(*nodes[k]);
      return builder().branch(
          mapped(exit.condition()),
          [&] { return state(zeros(body.arguments), true, mapped(exit.results())); },
          [&] { return rewrite_rest(loop, nodes.subspan(k + 1)); });
    }
    return state(mapped(body.yields), false, zeros(loop.results));
  }

  void rewrite(const Node& node) override {
    if (node.op != Op::loop) return copy(node);
    const LoopShape shape(node);
    if (shape.exits_between_iterations()) return copy(node);
    const Region& body = node.regions[0];
    if (std::ranges::count(body.body, Op::exit_if, &Node::op) > exit_limit) {
      refuse(kernel_, node, concatenate("this loop has more than ", exit_limit, " exits"));
    }
    GraphBuilder& b = builder();
    const std::size_t count = body.arguments.size();
    const auto iterate = [&](const Values& carried) {
      replace(body.arguments, carried);
      b.exit_if(carried[count], {carried.begin() + count + 1, carried.end()});
      Values next = rewrite_rest(node, body.body);
      // A counter steps on after an exit too, which keeps it one.
      for (std::size_t k = 0; k < count; ++k) {
        if (const Value step = shape.step(k)) next[k] = b.binary(Op::add, carried[k], mapped(step));
      }
      return next;
    };
    replace(node.results,
            b.loop(state(mapped(Loop(node).initial()), false, zeros(node.results)), iterate));
  }

  const Kernel& kernel_;
};

}  // namespace

void complete_iterations(Kernel& kernel) {
  for (Task& task : kernel.tasks) task.graph = IterationCompleter(kernel, *task.graph).run();
}

}  // namespace taichi_lite::passes::autodiff
