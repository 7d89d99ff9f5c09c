#include "taichi_lite/passes/normalize/structure_exits.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/normalize/lift_parallel_loops.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Labels = std::set<int>;

// Each guard nests the rest of its block one level deeper, and the passes recurse on nesting.
constexpr int guard_limit = 1000;

class ExitStructurer : public Rewriter {
 public:
  ExitStructurer(Kernel& kernel, const Graph& graph)
      : Rewriter(graph), kernel_(kernel), escapes_(graph) {
    survey(graph.root);
  }

 private:
  Labels survey(const Region& region) {
    Labels all;
    for (const Node* node : region.body) {
      Labels& own = escapes_[node];
      if (node->op == Op::leave) own.insert(node->label());
      for (const Region& nested : node->regions) own.merge(survey(nested));
      if (node->op == Op::scope && own.erase(node->label()) > 0) {
        flags_[node->label()] = static_cast<int>(kernel_.variables.size());
        kernel_.variables.push_back({"left", DType::u1, 1});
      }
      all.insert(own.begin(), own.end());
    }
    return all;
  }

  void set_flags(const Labels& labels, bool value) {
    for (const int label : labels) {
      builder().set(flags_.at(label), builder().integer(DType::i32, 0), builder().boolean(value));
    }
  }

  Value any_flag(const Labels& labels) {
    Value any = builder().boolean(false);
    for (const int label : labels) {
      const Value flag =
          builder().get(flags_.at(label), DType::u1, builder().integer(DType::i32, 0));
      any = builder().binary(Op::bit_or, any, flag);
    }
    return any;
  }

  // Stands in for values on a path that never uses them.
  Values placeholders(const Values& values) {
    Values zeros;
    for (const Value value : values) zeros.push_back(builder().constant(value->dtype(), 0));
    return zeros;
  }

  // Ends the loop for the labels that lie outside it, and returns the others.
  Labels exit_loop(const Labels& labels) {
    if (loop_ == nullptr) return labels;
    Labels outside;
    Labels inside;
    for (const int label : labels)
      (escapes_[loop_].contains(label) ? outside : inside).insert(label);
    if (!outside.empty()) {
      builder().exit_if(any_flag(outside), placeholders(loop_->results));
      set_flags(outside, false);
    }
    return inside;
  }

  // Rewrites the nodes, each under the condition that none before it has left. Returns the labels
  // that the code after them still has to test.
  Labels rewrite_sequence(std::span<const Node* const> nodes, const Values& yields) {
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      Labels pending = exit_loop(rewrite_node(*nodes[k]));
      if (pending.empty()) continue;
      const auto rest = nodes.subspan(k + 1);
      if (rest.empty()) return pending;
      if (++guards_ > guard_limit) {
        throw Error(
            ErrorKind::limit,
            concatenate(
                "more than ", guard_limit,
                " conditional exits follow one another; use a run-time loop instead of unrolling"),
            kernel_.locations[static_cast<std::size_t>(nodes[k]->location)]);
      }
      const Node* loop = std::exchange(loop_, nullptr);
      const Values results = builder().branch(
          any_flag(pending), [&] { return placeholders(yields); },
          [&] {
            pending.merge(rewrite_sequence(rest, yields));
            return mapped(yields);
          });
      loop_ = loop;
      --guards_;
      for (std::size_t y = 0; y < yields.size(); ++y) {
        const Value known = mapped(yields[y]);
        if (!builder().is_visible(known)) replace(yields[y], results[y]);
      }
      return exit_loop(pending);
    }
    return {};
  }

  Labels rewrite_node(const Node& node) {
    if (node.op == Op::leave) {
      set_flags({node.label()}, true);
    } else if (node.op == Op::scope) {
      if (const auto flag = flags_.find(node.label()); flag != flags_.end()) {
        builder().declare(flag->second);
      }
      const Region& body = node.regions[0];
      Labels pending = rewrite_sequence(body.body, body.yields);
      replace(node.results, mapped(body.yields));
      pending.erase(node.label());
      return pending;
    } else {
      const Node* loop = std::exchange(loop_, node.op == Op::loop ? &node : nullptr);
      visit(node);
      loop_ = loop;
    }
    return escapes_[&node];
  }

  void rewrite_body(const Region& region) override {
    // These flags are clear whenever an iteration starts. Saying so keeps them from being carried.
    if (loop_ != nullptr) set_flags(escapes_[loop_], false);
    rewrite_sequence(region.body, region.yields);
  }

  Kernel& kernel_;
  int guards_ = 0;
  NodeMap<Labels> escapes_;     // the enclosing scopes that a node may leave
  std::map<int, int> flags_;    // the variable of each label that is ever left
  const Node* loop_ = nullptr;  // the loop whose own region is open, if it is a loop's
};

}  // namespace

void structure_exits(Kernel& kernel) {
  for (Task& task : kernel.tasks) task.graph = ExitStructurer(kernel, *task.graph).run();
  lift_parallel_loops(kernel);
}

}  // namespace taichi_lite::passes
