#include "taichi_lite/passes/loops/unroll_indexing_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/loops/unroller.h"
#include "taichi_lite/passes/normalize/promote_variables.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr std::uint64_t most_trips = 36;
// In the units of the op table's costs. It admits a product of two 6 x 6 matrices.
constexpr std::int64_t size_limit = 1000;
// What the selects of one access cost at most, since a larger variable is in memory.
constexpr std::int64_t longest_chain = 16;
// A body that is this many times larger than its selects gains too little for its compile time.
constexpr std::int64_t least_share = 8;
constexpr int deepest_nest = 32;

// A set of the loops around a node, with a bit for each depth.
using Loops = std::uint32_t;
// The cost of the accesses whose indices become constants once these loops are unrolled.
using Savings = std::map<Loops, std::int64_t>;

struct Candidate {
  analysis::Counter counter;
  Loops own;
  std::int64_t trips;  // at most
  std::int64_t size;   // of one trip, with its own loops unrolled
  Savings savings;     // in one trip

  // Whether unrolling pays, where the loops in `kept` stay loops.
  [[nodiscard]] bool pays(Loops kept) const {
    std::int64_t saved = 0;
    for (const auto& [loops, cost] : savings) {
      if ((loops & own) != 0 && (loops & kept) == 0) saved += cost;
    }
    return saved > 0 && saved * least_share >= size && trips * size <= size_limit;
  }
};

// Of a short loop between constants.
std::optional<std::int64_t> trip_count(Value begin, Value end) {
  const auto first = begin->integer();
  const auto last = end->integer();
  if (!first || !last) return std::nullopt;
  if (*last <= *first) return 0;
  const auto trips = static_cast<std::uint64_t>(*last) - static_cast<std::uint64_t>(*first);
  return trips <= most_trips ? std::optional(static_cast<std::int64_t>(trips)) : std::nullopt;
}

using Candidates = std::map<const Node*, Candidate>;

class CandidateFinder {
 public:
  CandidateFinder(const Kernel& kernel, const Graph& graph)
      : kernel_(kernel), counters_(graph, std::nullopt) {
    measure(graph.root);
    if (in_memory_.empty()) return;
    // The first time took those for registers until it met their indices.
    found_.clear();
    measure(graph.root);
  }

  Candidates take() { return std::move(found_); }

 private:
  // The loops whose counters, with constants, are all that a value is computed from.
  [[nodiscard]] std::optional<Loops> counters_of(std::span<const Value> values) const {
    Loops all = 0;
    for (const Value value : values) {
      if (value->is_constant()) continue;
      if (!counters_[value]) return std::nullopt;
      all |= *counters_[value];
    }
    return all;
  }

  // Gives the size of the region once its own loops are unrolled.
  std::int64_t measure(const Region& region) {
    std::int64_t size = 0;
    for (const Node* node : region.body) {
      if (node->op == Op::loop) {
        size += measure_loop(*node);
      } else if (analysis::is_variable_access(*node)) {
        size += measure_access(*node);
      } else if (node->op != Op::declare && node->op != Op::exit_if) {
        if (node->is_movable()) counters_[node] = counters_of(node->operands);
        if (!counters_[node]) size += std::max<std::int64_t>(info(node->op).cost, 1);
        for (const Region& nested : node->regions) size += measure(nested);
      }
    }
    return size;
  }

  std::int64_t measure_access(const Node& node) {
    const std::int64_t size = kernel_.variables[static_cast<std::size_t>(node.variable())].size;
    const std::int64_t chain = std::min(size, longest_chain);
    const std::optional<Loops> loops = counters_of(Values{VariableAccess(node).index()});
    if (!loops && size > longest_chain) in_memory_.insert(node.variable());
    if (!loops) return chain;
    if (in_memory_.contains(node.variable())) return 2;
    savings_[*loops] += chain;
    return node.op == Op::modify ? 1 : 0;
  }

  std::int64_t measure_loop(const Node& loop) {
    const Region& body = Loop(loop).body();
    const auto counter = analysis::find_fixed_counter(loop);
    if (!counter || !analysis::has_one_exit(loop) || depth_ == deepest_nest) return measure(body);
    const std::optional<Loops> bounds = counters_of(Values{counter->begin, counter->end});
    if (!bounds) return measure(body);
    // A triangular nest is taken for a square one.
    const std::int64_t trips =
        *bounds != 0 ? outer_trips_ : trip_count(counter->begin, counter->end).value_or(0);
    if (trips <= 0) return measure(body);

    const Loops own = Loops{1} << depth_++;
    counters_[counter->index] = own | *bounds;
    const std::int64_t outer_trips = std::exchange(outer_trips_, trips);
    Savings outer_savings = std::exchange(savings_, {});
    const std::int64_t size = measure(body);
    Candidate candidate{*counter, own, trips, size, std::exchange(savings_, outer_savings)};
    outer_trips_ = outer_trips;
    --depth_;

    const bool is_unrolled = candidate.pays(0);
    for (const auto& [loops, cost] : candidate.savings) {
      if (is_unrolled || (loops & own) == 0) savings_[loops & ~own] += cost * trips;
    }
    found_.emplace(&loop, std::move(candidate));
    return is_unrolled ? trips * size : size;
  }

  const Kernel& kernel_;
  NodeMap<std::optional<Loops>> counters_;
  std::set<int> in_memory_;  // the large variables with indices that no unrolling makes constant
  Savings savings_;          // in the innermost candidate so far
  std::int64_t outer_trips_ = 0;
  int depth_ = 0;
  Candidates found_;
};

class IndexingUnroller : public Unroller {
 public:
  IndexingUnroller(const Graph& graph, Candidates candidates)
      : Unroller(graph), candidates_(std::move(candidates)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::loop && node.op != Op::parallel) return copy(node);
    const auto found = candidates_.find(&node);
    if (found != candidates_.end() && is_in_loop_ && found->second.pays(kept_)) {
      const auto& counter = found->second.counter;
      const auto trips = trip_count(mapped(counter.begin), mapped(counter.end));
      if (trips && *trips <= found->second.trips + 1) return unroll(node, *trips);
    }
    const Loops kept = kept_;
    if (found != candidates_.end()) kept_ |= found->second.own;
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    copy(node);
    is_in_loop_ = was_in_loop;
    kept_ = kept;
  }

  Candidates candidates_;
  Loops kept_ = 0;
  // An outermost loop stays: a variable that is declared outside all loops is cleared only once.
  bool is_in_loop_ = false;
};

bool applies_to(const Kernel& kernel) {
  bool indexes = false;
  bool cooperates = false;
  for (const Task& task : kernel.tasks) {
    walk(task.graph->root, [&](const Node& node) {
      if (analysis::is_variable_access(node) && !VariableAccess(node).index()->is_constant())
        indexes = true;
      if (is_cooperation(kernel, node)) cooperates = true;
    });
  }
  return indexes && !cooperates;
}

}  // namespace

void unroll_indexing_loops(Kernel& kernel) {
  if (!applies_to(kernel)) return;
  promote_unindexed_variables(kernel);
  for (Task& task : kernel.tasks) {
    Candidates candidates = CandidateFinder(kernel, *task.graph).take();
    if (std::ranges::any_of(candidates, [](const auto& each) { return each.second.pays(0); }))
      task.graph = IndexingUnroller(*task.graph, std::move(candidates)).run();
  }
}

}  // namespace taichi_lite::passes
