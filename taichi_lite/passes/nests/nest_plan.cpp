#include "taichi_lite/passes/nests/nest_plan.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/row_walks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::Variation;

// Each takes an analysis of the whole graph, and a copy of its code for short trips.
constexpr int most_candidates = 48;
// In simple instructions: starting one lane's turn, and then combining the lanes of one value.
constexpr double turn = 24;
constexpr double combination = 10;
// The lanes move only for a clear gain.
constexpr double worthwhile = 0.85;
// Guesses for a count that only the run can tell. One that each iteration loads is most often the
// length of a list, and any other the width of an array.
constexpr double trips_of_row = 256;
constexpr double trips_of_list = 20;
// Such a loop also gets a version with the lanes along it if that pays at so many times the guess.
constexpr double unusually_long = 4;

// Short bodies wait for their own sums, and spend much of their time on counting.
int vectors_for(const Region& body) {
  const int size = analysis::code_size(body);
  if (size <= 12 && body.arguments.size() > 1) return 4;
  if (size <= 48) return 2;
  return size <= 140 ? 1 : 0;
}

class Planner {
 public:
  Planner(const Kernel& kernel, const Graph& graph, const NodeMap<Variation>& variation, int lanes,
          int busy_lanes, Variant variant, const Target& target)
      : kernel_(kernel),
        graph_(graph),
        variation_(variation),
        busy_lanes_(busy_lanes),
        variant_(variant),
        target_(target),
        plan_{.lanes = lanes} {}

  NestPlan run() {
    visit(analysis::parallel_loop(graph_).regions[0]);
    walk(graph_.root, [&](const Node& node) {
      if (const auto found = plan_.inner_loops.find(&node); found != plan_.inner_loops.end())
        plan_.remarks.push_back({node.location, describe(found->second)});
    });
    return std::move(plan_);
  }

 private:
  static std::string describe(const InnerLanes& inner) {
    std::string text =
        concatenate("the lanes run along this ", inner.search ? "search" : "inner loop",
                    " instead of the outer loop");
    if (inner.fewest_trips > 1) {
      text += concatenate(", when it has at least ", inner.fewest_trips, " iterations");
    }
    return text;
  }

  void visit(const Region& region) {
    for (const Node* node : region.body) {
      // Lanes in this region may only run with some others; see `take_turns`.
      if (node->op == Op::in_turns) continue;
      for (const Region& nested : node->regions) visit(nested);
      if (node->op != Op::loop) continue;
      consider(*node);
      for (const Node* each : node->regions[0].body) {
        if (each->op == Op::read) read_by_loops_.insert(each->buffer());
      }
    }
  }

  // A search reads ahead of the loop as written, so it has to know where each array ends.
  [[nodiscard]] bool can_read_ahead(const analysis::Search& search) const {
    return std::ranges::all_of(search.test, [&](const Node* node) {
      return node->is_movable() ||
             (node->op == Op::read && analysis::has_known_end(kernel_, variant_, *node));
    });
  }

  [[nodiscard]] std::optional<InnerLanes> candidate(const Node& loop) const {
    const std::optional<analysis::Counter> counter = analysis::find_fixed_counter(loop);
    if (!counter) return std::nullopt;
    InnerLanes inner{.counter = *counter, .search = analysis::find_search(loop)};
    if (inner.search) return can_read_ahead(*inner.search) ? std::optional(inner) : std::nullopt;
    auto carried = loop.independent ? analysis::classify_carried_values(loop) : std::nullopt;
    if (!carried) return std::nullopt;
    inner.carried = std::move(*carried);
    inner.vectors = vectors_for(loop.regions[0]);
    return inner;
  }

  [[nodiscard]] double cost_of(const Node& loop, const NodeMap<Variation>& variation,
                               const analysis::LoopScales& scales) const {
    return analysis::estimate_trip(kernel_, loop, variation, plan_.lanes, target_, scales).total;
  }

  // Whether a bound differs between the lanes, and not just by arithmetic on their indices.
  [[nodiscard]] bool is_loaded(Value bound, int depth = 4) const {
    if (!variation_[bound].varying) return false;
    return depth == 0 || !bound->is_movable() ||
           std::ranges::any_of(bound->operands,
                               [&](Value each) { return is_loaded(each, depth - 1); });
  }

  // What `join_trips` will leave of a loop's cost.
  [[nodiscard]] double scale_of_row_walk(const Node& loop) const {
    const auto row = analysis::find_row_walk(kernel_, graph_, loop, variation_, variant_);
    if (!row) return 1;
    double saved = 0;
    for (const Value access : row->accesses) {
      const Variation offsets = variation_[PhysicalAccess(*access).offset()];
      const std::size_t length = PhysicalAccess(*access).run_length();
      const std::size_t piece = length * static_cast<std::size_t>(row->trips);
      saved += analysis::cost_for_each_lane(*access, length, offsets) -
               (analysis::cost_for_each_lane(*access, piece, offsets) / row->trips);
    }
    return std::max(1 - (saved * plan_.lanes / cost_of(loop, variation_, plan_.scales)), 0.05);
  }

  [[nodiscard]] Values find_second_reads(const Node& loop,
                                         const NodeMap<Variation>& by_trip) const {
    Values reads = loop.regions[0].body;
    std::erase_if(reads, [&](Value node) {
      if (node->op != Op::read || !read_by_loops_.contains(node->buffer())) return true;
      const Value offset = PhysicalAccess(*node).offset();
      return variation_[offset].is_uniform() ||
             by_trip[offset] != Variation{.stride = std::ssize(node->results)};
    });
    return reads;
  }

  [[nodiscard]] bool holds_inner_lanes(const Node& loop) const {
    bool holds = false;
    walk(loop.regions[0],
         [&](const Node& nested) { holds = holds || plan_.inner_loops.contains(&nested); });
    return holds;
  }

  void consider(const Node& loop) {
    if (++candidates_ > most_candidates) return;
    const double scale = scale_of_row_walk(loop);
    if (scale < 1) plan_.scales[&loop] = scale;
    std::optional<InnerLanes> inner = candidate(loop);
    if (!inner) return;
    const analysis::Counter& counter = inner->counter;
    const double lanes = plan_.lanes;
    const double idle = analysis::idle_factor(loop, variation_);
    // For one trip of one iteration of the parallel loop.
    const double as_written = cost_of(loop, variation_, {}) * idle / busy_lanes_;
    const double across = cost_of(loop, variation_, plan_.scales) * scale * idle / busy_lanes_;
    const NodeMap<Variation> by_trip =
        analysis::find_variation_along(kernel_, graph_, loop, counter.index,
                                       analysis::Accesses(kernel_, loop.regions[0], variant_));
    const analysis::Cost along =
        analysis::estimate_trip(kernel_, loop, by_trip, plan_.lanes, target_, {});
    plan_.is_mostly_gathers = plan_.is_mostly_gathers || along.lane_wise > 0.6 * along.total;
    const double vector = along.total;
    const double gain = (worthwhile * across) - (vector / lanes);
    if (gain <= 0) return;

    // Half of the last vector is idle, on average.
    const double overhead =
        turn + (combination * static_cast<double>(Loop(loop).carried().size() - 1)) + (vector / 2);
    double break_even = std::ceil(overhead / gain);
    const bool is_known = counter.begin->is_constant() && counter.end->is_constant();
    const bool is_list = is_loaded(counter.begin) || is_loaded(counter.end);
    const double trips =
        analysis::estimate_trips(loop).value_or(is_list ? trips_of_list : trips_of_row);
    if (trips * (is_known ? 1 : unusually_long) < break_even) return;
    // `across` counts on the lanes along a loop within this one, which it would take from there.
    if (holds_inner_lanes(loop)) {
      if (trips < break_even) return;
      break_even = std::ceil(overhead / ((worthwhile * as_written * scale) - (vector / lanes)));
    }
    if (is_known && trips < inner->vectors * lanes)
      inner->vectors = static_cast<int>(trips >= lanes);
    if (is_list) inner->vectors = std::min(inner->vectors, 1);
    // The lanes move together, so it is the longest of their loops that decides.
    inner->fewest_trips =
        is_known ? 0 : static_cast<std::int64_t>(break_even * (inner->search ? 1 : idle));
    walk(loop.regions[0], [&](const Node& nested) {
      plan_.inner_loops.erase(&nested);
      plan_.scales.erase(&nested);
    });
    plan_.scales[&loop] = std::min(across, (vector / lanes) + (overhead / trips)) / as_written;
    if (!is_list && !inner->search) inner->second_reads = find_second_reads(loop, by_trip);
    plan_.inner_loops.emplace(&loop, std::move(*inner));
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const NodeMap<Variation>& variation_;
  int busy_lanes_;
  Variant variant_;
  const Target& target_;
  NestPlan plan_;
  int candidates_ = 0;
  std::set<int> read_by_loops_;  // buffers, so far
};

}  // namespace

NestPlan plan_nest(const Kernel& kernel, const Graph& graph, const NodeMap<Variation>& variation,
                   int lanes, int busy_lanes, Variant variant, const Target& target) {
  return Planner(kernel, graph, variation, lanes, busy_lanes, variant, target).run();
}

}  // namespace taichi_lite::passes
