#include "taichi_lite/passes/cpu/recursion_lanes.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Guesses for the loops whose length is not known. The outermost that lanes leave at different
// times stands for all the calls, and one within that for the returns between two calls.
constexpr double uniform_trips = 8;
constexpr double outer_divergent_trips = 256;
// The arithmetic that makes up for one access by each lane on its own.
constexpr double access_cost = 4;

double trips_of_uniform(const Node& loop) {
  const auto counter = analysis::find_counter(loop);
  const auto begin = counter ? counter->begin->integer() : std::nullopt;
  const auto end = counter ? counter->end->integer() : std::nullopt;
  if (!begin || !end) return uniform_trips;
  return std::max(static_cast<double>(*end) - static_cast<double>(*begin), 1.0);
}

struct Surroundings {
  double runs = 1;
  bool is_in_step = false;  // all lanes leave the innermost loop together
  bool has_diverged = false;
};

struct Work {
  void count(const Region& region, Surroundings around) {
    for (const Node* node : region.body) {
      for (const Region& nested : node->regions)
        count(nested, node->op == Op::loop ? enter(*node, around) : around);
      if (analysis::is_access(*node) && !variation[PhysicalAccess(*node).offset()].is_uniform())
        lane_wise += around.runs;
      if (around.is_in_step && node->category() == Category::arithmetic && is_float(node->dtype()))
        in_step += around.runs * info(node->op).cost;
    }
  }

  [[nodiscard]] Surroundings enter(const Node& loop, Surroundings around) const {
    if (!analysis::is_divergent(loop, variation))
      return {around.runs * trips_of_uniform(loop), true, around.has_diverged};
    return {around.runs * (around.has_diverged ? 1 : outer_divergent_trips), false, true};
  }

  const NodeMap<analysis::Variation>& variation;
  double in_step = 0;    // float arithmetic
  double lane_wise = 0;  // accesses at addresses of each lane's own
};

}  // namespace

bool recursion_repays_lanes(const Region& body, const NodeMap<analysis::Variation>& variation) {
  // Less than this is not worth a smaller stack.
  constexpr double least_work = 200;
  Work work{variation};
  work.count(body, {});
  return work.in_step > std::max(least_work, access_cost * work.lane_wise);
}

}  // namespace taichi_lite::passes
