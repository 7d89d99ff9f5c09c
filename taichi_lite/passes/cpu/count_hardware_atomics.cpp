#include "taichi_lite/passes/cpu/count_hardware_atomics.h"

#include <algorithm>
#include <cmath>

#include "taichi_lite/analysis/lane_updates.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/atomics/atomic_report.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr double assumed_trips = 16;

class AtomicCounter {
 public:
  AtomicCounter(const Kernel& kernel, Task& task)
      : kernel_(kernel), task_(task), variation_(analysis::find_variation(kernel, *task.graph)) {}

  void run() {
    visit(analysis::parallel_loop(*task_.graph).regions[0], 1);
    if (first_ == nullptr) return;
    auto target = std::ranges::find_if(task_.copied, &CopiedTarget::only_in_place);
    if (target == task_.copied.end()) {
      const Value pointer = PhysicalAccess(*first_).pointer();
      const int slot = pointer->op == Op::argument ? static_cast<int>(pointer->immediate) : -1;
      target = task_.copied.insert(target, {first_->buffer(), slot, Reduction::add, 0, true});
    }
    target->updates += std::llround(std::ceil(updates_));
  }

 private:
  void visit(const Region& region, double repeats) {
    for (const Node* node : region.body) {
      if (node->op == Op::update) count(*node, repeats);
      double share = node->op == Op::branch ? 0.5 : 1;
      if (node->op == Op::loop) share = analysis::estimate_trips(*node).value_or(assumed_trips);
      for (const Region& nested : node->regions) visit(nested, std::min(repeats * share, 1e9));
    }
  }

  void count(const Node& update, double repeats) {
    using analysis::LaneUpdate;
    if (update.sharing != Sharing::shared || kernel_.buffer(update.buffer()).is_bookkeeping) return;
    const LaneUpdate kind =
        analysis::classify_update(update, variation_[PhysicalAccess(update).offset()]);
    const bool is_joint = kind == LaneUpdate::combined || kind == LaneUpdate::counted;
    // An extreme that stands takes no lock, so threads seldom meet. One whose result is used
    // usually guards a store, at which they do.
    const bool is_extreme = update.atomic == AtomicOp::min || update.atomic == AtomicOp::max;
    // Nor do they at a flag, which `protect_updates` raises only while it is down.
    const bool is_flag =
        update.atomic == AtomicOp::exchange && PhysicalAccess(update).value()->is_constant();
    if (!(is_extreme || is_flag) || update.used || (kind == LaneUpdate::dense && task_.lanes > 1))
      updates_ += is_joint ? repeats / task_.lanes : repeats;
    if (first_ == nullptr) first_ = &update;
    add_to_report(kernel_, task_, update,
                  "where contention would cost more than threads bring, one thread runs the loop "
                  "with plain updates");
  }

  const Kernel& kernel_;
  Task& task_;
  NodeMap<analysis::Variation> variation_;
  const Node* first_ = nullptr;
  double updates_ = 0;  // in one iteration
};

}  // namespace

void count_hardware_atomics(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel || task.atomics.empty()) continue;
    // An iteration that waits for another needs that one to be running.
    if (analysis::awaited_atomics(analysis::parallel_loop(*task.graph).regions[0]).empty())
      AtomicCounter(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
