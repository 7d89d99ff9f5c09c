#include "taichi_lite/passes/nests/share_trips.h"

#include <map>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/nests/whole_groups.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::Counter;

// In a longer body the masks take too small a share of the time to repay a second copy.
constexpr int longest_body = 60;
constexpr std::size_t most_loops = 16;

class TripSharer : public Rewriter {
 public:
  TripSharer(const Graph& graph, const std::map<Value, Counter>& counters)
      : Rewriter(graph), counters_(counters) {}

 private:
  void rewrite(const Node& node) override {
    const auto found = counters_.find(&node);
    if (found == counters_.end()) return copy(node);
    GraphBuilder& b = builder();
    const Loop loop(node);
    // Inactive lanes count too, which can only make it less.
    const Value common = b.reduce_lanes(
        trips_between(b, mapped(found->second.begin), mapped(found->second.end)), AtomicOp::min);
    Values state = mapped(loop.initial());
    state.push_back(b.integer(common->dtype(), 0));
    state = b.loop(std::move(state), [&](const Values& now) {
      const Values carried(now.begin(), now.end() - 1);
      b.exit_if(b.binary(Op::less_equal, common, now.back()), now);
      replace(loop.carried(), carried);
      for (const Node* each : loop.body().body) {
        if (each->op != Op::exit_if) visit(*each);
      }
      Values next = mapped(loop.next());
      next.push_back(b.binary(Op::add, now.back(), b.integer(common->dtype(), 1)));
      return next;
    });
    state.pop_back();
    b.set_location(node.location);
    replace(node.results, b.loop(std::move(state), copy_region(loop.body()), for_few_trips(node)));
  }

  const std::map<Value, Counter>& counters_;
};

}  // namespace

void share_trips(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    const Graph& graph = *task.graph;
    if (task.lanes == 1 || !analysis::has_loops(graph.root)) continue;
    const NodeMap<analysis::Variation> variation = analysis::find_variation(kernel, graph);
    std::map<Value, Counter> counters;
    walk(graph.root, [&](const Node& node) {
      if (node.op != Op::loop || node.rolled || counters.size() == most_loops) return;
      const auto counter = analysis::find_fixed_counter(node);
      if (!counter || !analysis::has_one_exit(node) || !analysis::is_divergent(node, variation) ||
          variation[counter->begin].varying || variation[counter->end].varying ||
          analysis::code_size(node.regions[0]) > longest_body)
        return;
      remark_once(task, node.location, "the trips that all the lanes share run without a mask");
      counters.emplace(&node, *counter);
    });
    if (!counters.empty()) task.graph = TripSharer(graph, counters).run();
  }
}

}  // namespace taichi_lite::passes
