#include "taichi_lite/passes/serial/shorten_recurrences.h"

#include <algorithm>
#include <map>
#include <utility>

#include "taichi_lite/analysis/inductions.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// For each link of a chain of one op, the operand that waits and the one that does not.
struct Link {
  Value waiting;
  Value ready;
};
using Links = std::map<Value, Link>;

bool is_associative(const Node& node) {
  return node.op == Op::min || node.op == Op::max ||
         (node.op == Op::add && is_integer(node.dtype()));
}

// Gives whether any chain has two links or more.
bool find_links(const Node& loop, Links& links) {
  const Values& body = Loop(loop).body().body;
  if (std::ranges::count(body, Op::loop, &Node::op) > 0) return false;
  const analysis::Inductions inductions(loop);
  bool found = false;
  for (const Value node : body) {
    if (!is_associative(*node)) continue;
    Link link{node->left(), node->right()};
    if (inductions.is_recurrent(link.ready)) std::swap(link.waiting, link.ready);
    if (!inductions.is_recurrent(link.waiting) || inductions.is_recurrent(link.ready)) continue;
    // A counter or an index that moves by a constant is best left in its plain form.
    if (node->op == Op::add && link.ready->is_constant()) continue;
    found = found || (link.waiting->op == node->op && links.contains(link.waiting));
    links[node] = link;
  }
  return found;
}

class Regrouper : public Rewriter {
 public:
  Regrouper(const Graph& graph, Links links) : Rewriter(graph), links_(std::move(links)) {}

 private:
  void rewrite(const Node& node) override {
    const auto link = links_.find(&node);
    if (link == links_.end()) return copy(node);
    const auto [waiting, ready] = link->second;
    Link whole{mapped(waiting), mapped(ready)};
    if (waiting->op == node.op && regrouped_.contains(waiting)) {
      const Link inner = regrouped_[waiting];
      whole = {inner.waiting, builder().binary(node.op, inner.ready, whole.ready)};
    }
    regrouped_[&node] = whole;
    replace(&node, builder().binary(node.op, whole.waiting, whole.ready));
  }

  Links links_;
  Links regrouped_;  // with values of the new graph
};

}  // namespace

void shorten_recurrences(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.lanes > 1) continue;
    Links links;
    bool found = false;
    walk(task.graph->root, [&](const Node& node) {
      if (node.op == Op::loop) found = find_links(node, links) || found;
    });
    if (found) task.graph = Regrouper(*task.graph, std::move(links)).run();
  }
}

}  // namespace taichi_lite::passes
