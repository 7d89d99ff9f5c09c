#include "taichi_lite/passes/autodiff/reverse/overwrites.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"
#include "taichi_lite/passes/autodiff/obstacles.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Shared subexpressions would make an unbounded comparison exponential.
constexpr int depth_limit = 6;

class OverwriteFinder {
 public:
  OverwriteFinder(const Kernel& kernel, const Graph& graph, const BackwardPass& backward)
      : kernel_(kernel), backward_(backward), levels_(graph, 0), counters_(graph) {
    survey(graph.root);
  }

  void run() const {
    for (const Access& read : reads_) {
      const auto found = writes_.find(read.node->buffer());
      if (found == writes_.end()) continue;
      const std::vector<Access>& writes = found->second;
      // Reading an extremum makes its winner matter, and that is found by the value.
      const auto is_contest_before = [&](const Access& write) {
        return is_float_extremum(*write.node) && comes_after(read, write);
      };
      const bool needed = backward_.needed[read.node];
      if (!needed && std::ranges::none_of(writes, is_contest_before)) continue;
      for (const Access& write : writes) {
        // A later minimum or maximum either wins, or leaves the element as it is.
        if (is_float_extremum(*read.node) && is_float_extremum(*write.node)) continue;
        if (comes_after(write, read)) report(*write.node, *read.node);
      }
    }
  }

 private:
  struct Enclosure {
    const Node* owner;
    const Region* region;
    bool operator==(const Enclosure&) const = default;
  };
  struct Access {
    const Node* node;
    int order;
    std::vector<Enclosure> path;  // outermost first
  };

  void survey_counters(const Node& node) {
    const Values& arguments = node.regions[0].arguments;
    for (const Value argument : arguments) owners_[argument] = &node;
    if (node.op == Op::parallel) {
      for (std::size_t axis = 0; axis < arguments.size(); ++axis) {
        counters_[arguments[axis]] = {Parallel(node).begin(axis), Parallel(node).end(axis)};
      }
    } else if (const auto range = LoopShape(node).unit_range(); range && range->rises) {
      counters_[arguments[range->counter]] = {Loop(node).initial()[range->counter], range->end};
    }
  }

  void survey(const Region& region) {
    const std::size_t level = path_.size();
    for (const Value argument : region.arguments) levels_[argument] = level;
    for (const Node* node : region.body) {
      levels_[node] = node->category() == Category::arithmetic ? level_of(node->operands) : level;
      for (const Value result : node->results) levels_[result] = level;
      if (backward_.needed[node] || (node->op == Op::load && backward_.active[node]))
        reads_.push_back({node, order_++, path_});
      if (analysis::changes_memory(*node))
        writes_[node->buffer()].push_back({node, order_++, path_});
      if (node->op == Op::loop || node->op == Op::parallel) survey_counters(*node);
      for (const Region& nested : node->regions) {
        path_.push_back({node, &nested});
        survey(nested);
        path_.pop_back();
      }
    }
  }

  [[nodiscard]] std::size_t level_of(std::span<const Value> values) const {
    std::size_t level = 0;
    for (const Value value : values) level = std::max(level, levels_[value]);
    return level;
  }

  // Whether they take the same values. The counters of separate loops with equal bounds do.
  [[nodiscard]] bool same(std::span<const Value> left, std::span<const Value> right,
                          int depth) const {
    return std::ranges::equal(left, right, [&](Value a, Value b) {
      if (a == b) return true;
      if (depth == depth_limit || a->op != b->op || a->type != b->type) return false;
      if (a->category() == Category::arithmetic) return same(a->operands, b->operands, depth + 1);
      return !counters_[a].empty() && !counters_[b].empty() && are_separate(a, b) &&
             same(counters_[a], counters_[b], depth + 1);
    });
  }

  // Counters of one nest of loops, as in x[i, j] and x[j, i], or x[i] and x[j], are not.
  [[nodiscard]] bool are_separate(Value a, Value b) const {
    return levels_[a] == levels_[b] && owners_.at(a) != owners_.at(b);
  }

  // Whether they touch one element in this order, and one of them runs whenever the other does.
  [[nodiscard]] bool comes_after(const Access& later, const Access& earlier) const {
    const auto address = LogicalAccess(*later.node).address();
    if (!same(address, LogicalAccess(*earlier.node).address(), 0)) return false;
    const auto [of_later, of_earlier] = std::ranges::mismatch(later.path, earlier.path);
    const auto is_branch = [](const Enclosure& each) { return each.owner->op == Op::branch; };
    if (earlier.order < later.order) {
      return std::none_of(of_later, later.path.end(), is_branch) ||
             std::none_of(of_earlier, earlier.path.end(), is_branch);
    }
    // The next iteration of a loop around both touches the same element again.
    return of_later == later.path.end() && !later.path.empty() &&
           later.path.back().owner->op == Op::loop && level_of(address) < later.path.size();
  }

  [[noreturn]] void report(const Node& write, const Node& read) const {
    refuse(kernel_, write,
           concatenate("this overwrites an element of '", kernel_.buffer(write.buffer()).name,
                       "' whose value at line ", kernel_.locations[read.location].line,
                       " the backward pass needs; use a ti.ad.Tape, which keeps that value"));
  }

  const Kernel& kernel_;
  const BackwardPass& backward_;
  NodeMap<std::size_t> levels_;  // the depth of the innermost region that a value varies with
  NodeMap<Values> counters_;     // the bounds of each loop's counter
  std::map<Value, const Node*> owners_;  // the loop of each counter
  std::vector<Enclosure> path_;
  std::vector<Access> reads_;
  std::map<int, std::vector<Access>> writes_;
  int order_ = 0;
};

}  // namespace

void refuse_overwrites(const Kernel& prepared, const BackwardPass& backward) {
  OverwriteFinder(prepared, *prepared.tasks[0].graph, backward).run();
}

}  // namespace taichi_lite::passes::autodiff
