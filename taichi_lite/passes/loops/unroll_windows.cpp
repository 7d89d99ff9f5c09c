#include "taichi_lite/passes/loops/unroll_windows.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/loops/unroller.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr std::int64_t most_channels = 4;
constexpr std::int64_t widest_window = 25;
// In the units of the op table's costs. It admits 5 x 5 pixels of three channels, with clamps.
constexpr std::int64_t size_limit = 1000;

using Trips = std::map<const Node*, std::int64_t>;

class WindowFinder {
 public:
  WindowFinder(const Kernel& kernel, const Node& loop, bool is_cooperative)
      : kernel_(kernel),
        is_cooperative_(is_cooperative),
        centres_(Parallel(loop).indices().begin(), Parallel(loop).indices().end()) {
    measure(Parallel(loop).body());
  }

  Trips take() { return std::move(chosen_); }

 private:
  // Gives the size of the region once its own loops are unrolled.
  std::int64_t measure(const Region& region) {
    std::int64_t size = 0;
    for (const Node* node : region.body) {
      if (node->op == Op::loop) {
        size += measure_loop(*node);
        continue;
      }
      note_roles(*node);
      ++nodes_;
      const auto is_known = [&](Value value) {
        return value->is_constant() || known_.contains(value);
      };
      if (node->is_movable() && std::ranges::all_of(node->operands, is_known)) {
        known_.insert(node);
        continue;
      }
      if (const Value pick = is_cooperative_ ? picking_value(*node) : nullptr;
          pick != nullptr && is_known(pick)) {
        note_pick(pick);
        if (node->op == Op::select) continue;
      }
      size += info(node->op).cost;
      for (const Region& nested : node->regions) size += measure(nested);
    }
    return size;
  }

  // What picks a scalar of one of the thread's own vectors, or null.
  [[nodiscard]] Value picking_value(const Node& node) const {
    if (node.op == Op::select) return Select(node).condition();
    const bool is_local =
        analysis::is_access(node) && kernel_.buffer(node.buffer()).kind == Buffer::Kind::local;
    return is_local ? LogicalAccess(node).component() : nullptr;
  }

  void note_pick(Value value) {
    if (!picks_.insert(value).second) return;
    for (const Value operand : value->operands) note_pick(operand);
  }

  void note_roles(const Node& node) {
    if (node.op == Op::load || node.op == Op::store) {
      const LogicalAccess access(node);
      const Buffer& buffer = kernel_.buffer(access.buffer());
      if (buffer.kind != Buffer::Kind::local) channels_.insert(access.component());
      if (buffer.rank > 1) channels_.insert(access.indices().back());
    } else if ((node.op == Op::add || node.op == Op::sub) && node.dtype() == DType::i32 &&
               !is_cooperative_) {
      const analysis::LinearForm sum = analysis::linear_form(&node, 32);
      const auto is_centre = [&](const auto& term) {
        return term.second == 1 && centres_.contains(term.first);
      };
      if (std::ranges::none_of(sum.terms, is_centre)) return;
      for (const auto& [term, coefficient] : sum.terms) distances_.insert(term);
    }
  }

  std::int64_t measure_loop(const Node& loop) {
    const Region& body = Loop(loop).body();
    const auto counter = analysis::find_counter(loop);
    std::int64_t trips = 0;
    if (counter && counter->index->dtype() == DType::i32 && counter->begin->is_constant() &&
        counter->end->is_constant()) {
      trips = *counter->end->integer() - *counter->begin->integer();
    }
    const bool is_short = trips > 0 && trips <= widest_window;
    // A long loop may yet become an axis of the parallel loop.
    if (counter && !is_short) centres_.insert(counter->index);
    if (is_short) known_.insert(counter->index);
    const std::int64_t before = nodes_;
    const std::int64_t size = measure(body);
    const std::int64_t nodes = nodes_ - before;
    if (!is_short || trips * size > size_limit || trips * nodes > 2 * size_limit ||
        !analysis::has_one_exit(loop)) {
      return size;
    }
    const bool is_over_channels = trips <= most_channels && channels_.contains(counter->index);
    if (!is_over_channels && !distances_.contains(counter->index) &&
        !picks_.contains(counter->index))
      return size;
    chosen_[&loop] = trips;
    nodes_ = before + (trips * nodes);
    return trips * size;
  }

  const Kernel& kernel_;
  bool is_cooperative_;
  std::set<Value> centres_;    // the indices that a window may lie around
  std::set<Value> distances_;  // what is added to one of those
  std::set<Value> channels_;   // what picks a scalar within a pixel
  std::set<Value> picks_;      // what a `picking_value` is computed from
  std::set<Value> known_;      // what unrolling makes a constant of, such as a weight
  std::int64_t nodes_ = 0;     // so far, after unrolling but before constants fold
  Trips chosen_;
};

class WindowUnroller : public Unroller {
 public:
  WindowUnroller(const Graph& graph, Trips trips) : Unroller(graph), trips_(std::move(trips)) {}

 private:
  void rewrite(const Node& node) override {
    const auto trips = trips_.find(&node);
    trips == trips_.end() ? copy(node) : unroll(node, trips->second);
  }

  Trips trips_;
};

}  // namespace

void unroll_windows(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    Trips trips =
        WindowFinder(kernel, analysis::parallel_loop(*task.graph), task.threads_per_block > 0)
            .take();
    if (trips.empty()) continue;
    walk(task.graph->root, [&](const Node& node) {
      if (!trips.contains(&node)) return;
      remark_once(task, node.location,
                  concatenate("this loop over a window or over channels is unrolled ", trips[&node],
                              " times"));
    });
    task.graph = WindowUnroller(*task.graph, std::move(trips)).run();
  }
}

}  // namespace taichi_lite::passes
