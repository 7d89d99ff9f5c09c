#include "taichi_lite/passes/normalize/privatize_variables.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Pairs of a variable and an index into it.
using Elements = std::set<std::pair<int, std::int64_t>>;

constexpr std::int64_t most_trips = 512;
constexpr int depth_limit = 4;

using analysis::is_variable_access;

// What one parallel loop does with the outer variables that it assigns.
class LoopSurvey {
 public:
  LoopSurvey(const Kernel& kernel, const Node& loop, const std::set<int>& outer) : kernel_(kernel) {
    walk(loop.regions[0], [&](const Node& node) {
      if (node.op == Op::set && outer.contains(node.variable())) private_.insert(node.variable());
      if (!analysis::changes_variable(node)) return;
      const auto [entry, is_first] =
          only_values_.emplace(node.variable(), VariableAccess(node).data().front());
      if (!is_first || node.op == Op::modify || outer.contains(node.variable()) ||
          kernel.variables[node.variable()].size > 1)
        entry->second = nullptr;
    });
    keep_totals_shared(loop.regions[0]);
    if (!private_.empty()) follow(loop.regions[0], always_assigned_);
    walk(loop.regions[0], [&](const Node& node) {
      if (node.op == Op::set && private_.contains(node.variable()) &&
          !covers(always_assigned_, node))
        seldom_assigned_.insert(node.variable());
    });
  }

  // Those of which no iteration reads what it has not assigned itself.
  [[nodiscard]] const std::set<int>& private_variables() const { return private_; }
  // Whether every iteration assigns all the elements that any does, and those elements.
  [[nodiscard]] bool is_always_assigned(int variable) const {
    return !seldom_assigned_.contains(variable);
  }
  [[nodiscard]] const Elements& always_assigned() const { return always_assigned_; }

 private:
  // With barriers, all threads may reset a variable, add to it and read the total, with no race.
  void keep_totals_shared(const Region& body) {
    bool has_waited = false;
    walk(body, [&](const Node& node) {
      has_waited = has_waited || is_block_barrier(node);
      if (has_waited && node.op == Op::modify) private_.erase(node.variable());
    });
  }

  // The value of an index in the trips that are being followed.
  [[nodiscard]] std::optional<std::int64_t> evaluate(Value value, int depth = 0) const {
    if (const auto trip = trips_.find(value); trip != trips_.end()) return trip->second;
    if (trips_.empty() || depth == depth_limit) return value->integer();
    if (value->op == Op::get) {
      // A loop's variable is a copy of its counter.
      const auto only = only_values_.find(value->variable());
      if (only != only_values_.end() && trips_.contains(only->second))
        return trips_.at(only->second);
    }
    if (value->op != Op::add && value->op != Op::mul) return value->integer();
    const auto left = evaluate(value->left(), depth + 1);
    const auto right = evaluate(value->right(), depth + 1);
    if (!left || !right || std::max(std::abs(*left), std::abs(*right)) > most_trips)
      return std::nullopt;
    return value->op == Op::add ? *left + *right : *left * *right;
  }

  // A short loop with constant bounds is followed trip by trip, since it may fill a vector.
  void follow_loop(const Node& loop, Elements& assigned) {
    const Region& body = loop.regions[0];
    const auto counter = analysis::find_counter(loop);
    const std::int64_t begin = counter ? counter->begin->integer().value_or(-1) : -1;
    const std::int64_t end = counter ? counter->end->integer().value_or(0) : 0;
    if (begin < 0 || end <= begin || end > trips_left_ || !analysis::has_one_exit(loop)) {
      follow(body, assigned, true);
      return;
    }
    trips_left_ -= end - begin;
    for (std::int64_t trip = begin; trip < end; ++trip) {
      trips_[counter->index] = trip;
      follow(body, assigned, false);
    }
    trips_.erase(counter->index);
  }

  [[nodiscard]] bool covers(const Elements& assigned, const Node& access) const {
    if (const auto index = evaluate(VariableAccess(access).index()))
      return assigned.contains({access.variable(), *index});
    return std::distance(assigned.lower_bound({access.variable(), 0}),
                         assigned.lower_bound({access.variable() + 1, 0})) ==
           kernel_.variables[access.variable()].size;
  }

  void follow_access(const Node& node, Elements& assigned) {
    const auto index = evaluate(VariableAccess(node).index());
    if (node.op != Op::set) {
      if (!covers(assigned, node)) private_.erase(node.variable());
    } else if (index && *index >= 0 && *index < kernel_.variables[node.variable()].size) {
      assigned.emplace(node.variable(), *index);
    }
  }

  // Adds the elements that the region surely assigns. In a loop that `may_exit` early, those are
  // the ones before its first exit.
  void follow(const Region& region, Elements& assigned, bool may_exit = true) {
    std::optional<Elements> at_exit;
    for (const Node* node : region.body) {
      if (is_variable_access(*node) && private_.contains(node->variable())) {
        follow_access(*node, assigned);
      } else if (node->op == Op::exit_if && may_exit && !at_exit) {
        at_exit = assigned;
      } else if (node->op == Op::loop) {
        follow_loop(*node, assigned);
      } else if (node->op == Op::branch) {
        Elements otherwise = assigned;
        follow(Branch(*node).if_true(), assigned);
        follow(Branch(*node).if_false(), otherwise);
        std::erase_if(assigned, [&](const auto& element) { return !otherwise.contains(element); });
      }
    }
    if (at_exit) assigned = std::move(*at_exit);
  }

  const Kernel& kernel_;
  std::set<int> private_;
  std::set<int> seldom_assigned_;
  Elements always_assigned_;
  std::map<int, Value> only_values_;     // of the scalars that are assigned once, or else null
  std::map<Value, std::int64_t> trips_;  // of the loops that are being followed, by counter
  std::int64_t trips_left_ = most_trips;
};

class VariablePrivatizer : public Rewriter {
 public:
  VariablePrivatizer(Kernel& kernel, const Graph& graph) : Rewriter(graph), kernel_(kernel) {
    std::set<int> outer;
    for (const Node* top : graph.root.body) {
      if (top->op == Op::declare) outer.insert(top->variable());
      if (top->op != Op::parallel) continue;
      LoopSurvey survey(kernel, *top, outer);
      if (!survey.private_variables().empty()) surveys_.emplace(top, std::move(survey));
    }
    for (const Node* top : graph.root.body) {
      const auto survey = surveys_.find(top);
      walk(Region{.body = {top}}, [&](const Node& node) {
        if (!is_variable_access(node) || !node.traits().reads) return;
        if (survey == surveys_.end() ||
            !survey->second.private_variables().contains(node.variable()))
          last_read_[node.variable()] = node.id;
      });
    }
  }

  [[nodiscard]] bool has_work() const { return !surveys_.empty(); }

 private:
  struct Copy {
    int variable;
    bool is_read_later;
    bool is_always_assigned;
  };

  void rewrite(const Node& node) override {
    if (const auto survey = surveys_.find(&node); survey != surveys_.end()) {
      rewrite_parallel(node, survey->second);
    } else if (is_variable_access(node) && copies_.contains(node.variable())) {
      rewrite_access(node, copies_.at(node.variable()));
    } else {
      copy(node);
    }
  }

  void write_back(int original, Value index) {
    GraphBuilder& b = builder();
    b.set(original, index,
          b.get(copies_.at(original).variable, kernel_.variables[original].dtype, index));
  }

  void rewrite_access(const Node& node, const Copy& own) {
    copy_with_variable(node, own.variable);
    // The last iteration may assign nothing, so each has to pass its value on.
    if (node.op != Op::get && own.is_read_later && !own.is_always_assigned)
      write_back(node.variable(), mapped(VariableAccess(node).index()));
  }

  Value is_last_iteration(Parallel loop) {
    GraphBuilder& b = builder();
    Value all = b.boolean(true);
    const Values& indices = loop.indices();
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      const Value end = mapped(loop.end(axis));
      const Value last = loop.counts_down(axis)
                             ? mapped(loop.begin(axis))
                             : b.binary(Op::sub, end, b.integer(end->dtype(), 1));
      all = b.binary(Op::bit_and, all, b.binary(Op::equal, mapped(indices[axis]), last));
    }
    return all;
  }

  void rewrite_parallel(const Node& loop, const LoopSurvey& survey) {
    GraphBuilder& b = builder();
    const Region& body = loop.regions[0];
    b.open_region();
    for (const Value index : body.arguments) replace(index, b.add_region_argument(index->type));
    for (const int original : survey.private_variables()) {
      const int own = static_cast<int>(kernel_.variables.size());
      kernel_.variables.push_back(kernel_.variables[original]);
      // Nodes are numbered in order of definition, and a loop after all that it holds.
      copies_[original] = {own, last_read_[original] > loop.id,
                           survey.is_always_assigned(original)};
      b.declare(own);
    }
    rewrite_body(body);
    b.set_location(loop.location);
    b.when(is_last_iteration(Parallel(loop)), [&] {
      for (const auto& [original, index] : survey.always_assigned()) {
        const auto own = copies_.find(original);
        if (own != copies_.end() && own->second.is_read_later && own->second.is_always_assigned)
          write_back(original, b.integer(DType::i32, index));
      }
    });
    b.parallel(mapped_bounds(loop), b.close_region(), loop);
    copies_.clear();
  }

  Kernel& kernel_;
  std::map<const Node*, LoopSurvey> surveys_;
  std::map<int, int> last_read_;  // of each variable, as a node's number
  std::map<int, Copy> copies_;    // of the open parallel loop, by original
};

}  // namespace

void privatize_variables(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    VariablePrivatizer privatizer(kernel, *task.graph);
    if (privatizer.has_work()) task.graph = privatizer.run();
  }
}

}  // namespace taichi_lite::passes
