#include "taichi_lite/passes/normalize/merge_equal_branches.h"

#include <algorithm>
#include <map>
#include <set>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_pure_branch(const Node& node) {
  const auto is_pure = [](Value inner) { return inner->is_movable() || is_pure_branch(*inner); };
  return node.op == Op::branch && std::ranges::all_of(node.regions, [&](const Region& side) {
           return std::ranges::all_of(side.body, is_pure);
         });
}

// The first merge of a graph needs two branches on one value.
bool repeats_a_condition(const Graph& graph) {
  std::set<Value> conditions;
  bool repeats = false;
  walk(graph.root, [&](const Node& node) {
    repeats =
        repeats || (is_pure_branch(node) && !conditions.insert(Branch(node).condition()).second);
  });
  return repeats;
}

class BranchMerger : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  // For each value in either of two branches, the one at its place in the other.
  using Counterparts = std::map<Value, Value>;

  bool are_equal(const Values& earlier, const Values& later, const Counterparts& counterparts) {
    return std::ranges::equal(earlier, later, [&](Value first, Value second) {
      if (const auto found = counterparts.find(first); found != counterparts.end())
        return found->second == second;
      return !counterparts.contains(second) && mapped(first) == mapped(second);
    });
  }

  bool are_equal(const Region& earlier, const Region& later, Counterparts& counterparts) {
    const auto same = [&](Value first, Value second) {
      return are_equal(*first, *second, counterparts);
    };
    return std::ranges::equal(earlier.body, later.body, same) &&
           are_equal(earlier.yields, later.yields, counterparts);
  }

  bool are_equal(const Node& earlier, const Node& later, Counterparts& counterparts) {
    const auto same = [&](const Region& first, const Region& second) {
      return are_equal(first, second, counterparts);
    };
    if (earlier.op != later.op || earlier.type != later.type ||
        static_cast<const Attributes&>(earlier) != static_cast<const Attributes&>(later) ||
        !are_equal(earlier.operands, later.operands, counterparts) ||
        !std::ranges::equal(earlier.regions, later.regions, same)) {
      return false;
    }
    const auto pair = [&](Value first, Value second) {
      counterparts.insert({{first, second}, {second, first}});
    };
    pair(&earlier, &later);
    for (std::size_t k = 0; k < later.results.size(); ++k)
      pair(earlier.results[k], later.results[k]);
    return true;
  }

  void rewrite_body(const Region& region) override {
    const std::size_t outside = in_scope_.size();
    Rewriter::rewrite_body(region);
    in_scope_.resize(outside);
  }

  void rewrite(const Node& node) override {
    if (!is_pure_branch(node)) return copy(node);
    for (const Value earlier : in_scope_) {
      Counterparts counterparts;
      if (are_equal(*earlier, node, counterparts))
        return replace(node.results, mapped(earlier->results));
    }
    copy(node);
    in_scope_.push_back(&node);
  }

  Values in_scope_;  // the pure branches that have run by now, whatever the path
};

}  // namespace

void merge_equal_branches(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (repeats_a_condition(*task.graph)) task.graph = BranchMerger(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
