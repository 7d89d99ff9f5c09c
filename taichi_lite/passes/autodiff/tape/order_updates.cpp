#include "taichi_lite/passes/autodiff/tape/order_updates.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/reach.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/contention.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/reverse/racing_stores.h"
#include "taichi_lite/passes/autodiff/tape/access_order.h"
#include "taichi_lite/passes/normalize/drop_hints.h"
#include "taichi_lite/passes/normalize/split_tasks.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Each loop's hints with each buffer of which two iterations may change one element. It knows more
// than `contended_buffers`, as that `x[i * n + j]` is an iteration's own, but takes longer.
std::set<std::pair<int, int>> find_shared_changes(Kernel kernel, Variant variant) {
  drop_hints(kernel);
  split_tasks(kernel);
  std::set<std::pair<int, int>> shared;
  for (const Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    const analysis::Reach reach(kernel, *task.graph, variant);
    for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
      Values changes = reach.accesses().to(buffer);
      std::erase_if(changes, [](Value access) { return !analysis::changes_memory(*access); });
      if (!changes.empty() && !reach.are_own(changes))
        shared.emplace(analysis::parallel_loop(*task.graph).hints(), buffer);
    }
  }
  return shared;
}

class UpdatePlan {
 public:
  UpdatePlan(Kernel prepared, Shadows gradients, Variant variant, const std::set<int>& unstable)
      : kernel_(std::move(prepared)),
        gradients_(std::move(gradients)),
        variant_(variant),
        unstable_(unstable),
        active_(find_active_values(kernel_, gradients_, "grad")),
        order_(kernel_, variant) {
    const Region& root = kernel_.tasks[0].graph->root;
    walk(root, [&](const Node& node) { note_lost_extrema(node); });
    walk(root, [&](const Node& node) {
      if (node.op == Op::parallel && !kernel_.hints[node.hints()].in_order) plan_loop(node);
    });
  }

  // Whether the derivative of an atomic needs its old value.
  [[nodiscard]] bool needs_old_value(const Node& node) const {
    if (node.op != Op::atomic || !gradients_.contains(node.buffer())) return false;
    if (active_[&node] && node.used) return true;
    if (is_float_extremum(node)) return lost_extrema_.contains(node.buffer());
    return node.atomic != AtomicOp::add && has_active_data(node);
  }
  [[nodiscard]] const std::set<int>& ordered_loops() const { return ordered_; }

 private:
  [[nodiscard]] bool has_active_data(const Node& write) const {
    return active_[LogicalAccess(write).value()] ||
           (write.op == Op::atomic && write.atomic == AtomicOp::compare_exchange);
  }

  // The winner of a minimum or maximum is found by its value, which must be there to the end.
  void note_lost_extrema(const Node& node) {
    const bool contends = is_float_extremum(node);
    if (!contends && (node.op != Op::load || !active_[&node])) return;
    const bool is_lost = std::ranges::any_of(order_.writes_after(node), [&](Value write) {
      return is_float_extremum(*write) != contends;
    });
    if (is_lost || unstable_.contains(node.buffer())) lost_extrema_.insert(node.buffer());
  }

  [[nodiscard]] bool needs_order(const Node& write, const analysis::Accesses& accesses,
                                 const std::set<int>& racing) const {
    if (write.op == Op::atomic) return needs_old_value(write);
    if (write.op != Op::store || !has_active_data(write)) return false;
    const auto is_later = [&](Value other) {
      return order_.statement_of(*other) != order_.statement_of(write);
    };
    return !racing.contains(write.buffer()) || unstable_.contains(write.buffer()) ||
           accesses.is_aliased(write.buffer()) ||
           std::ranges::any_of(order_.writes_after(write), is_later);
  }

  void plan_loop(const Node& loop) {
    const Graph& graph = *kernel_.tasks[0].graph;
    const analysis::Accesses accesses(kernel_, loop.regions[0], variant_);
    const std::set<int> racing = racing_buffers(kernel_, graph, loop, gradients_);
    for (const int buffer : contended_buffers(kernel_, graph, loop)) {
      const auto needs = [&](Value access) { return needs_order(*access, accesses, racing); };
      if (!gradients_.contains(buffer) || std::ranges::none_of(accesses.to(buffer), needs))
        continue;
      if (!shared_) shared_ = find_shared_changes(kernel_, variant_);
      if (shared_->contains({loop.hints(), buffer})) ordered_.insert(loop.hints());
    }
  }

  Kernel kernel_;
  Shadows gradients_;
  Variant variant_;
  const std::set<int>& unstable_;
  NodeMap<bool> active_;
  AccessOrder order_;
  std::set<int> lost_extrema_;
  std::optional<std::set<std::pair<int, int>>> shared_;
  std::set<int> ordered_;  // the hints of each
};

class AtomicExpander : public Rewriter {
 public:
  AtomicExpander(const Kernel& kernel, const UpdatePlan& plan)
      : Rewriter(*kernel.tasks[0].graph), plan_(plan) {}

  [[nodiscard]] bool has_expanded() const { return has_expanded_; }

 private:
  void rewrite(const Node& node) override {
    if (!plan_.needs_old_value(node)) return copy(node);
    has_expanded_ = true;
    const Element element = mapped_element(node);
    const Values data = mapped(LogicalAccess(node).data());
    replace(&node, element.load());
    element.store(apply_atomic(builder(), node.atomic, mapped(&node), data));
  }

  const UpdatePlan& plan_;
  bool has_expanded_ = false;
};

}  // namespace

bool order_updates(Kernel& kernel, const Shadows& gradients, Variant variant,
                   const std::set<int>& unstable) {
  bool has_changed = false;
  // An expanded atomic is a load and a store, which may take the order from other updates in turn.
  while (true) {
    const UpdatePlan plan(kernel, gradients, variant, unstable);
    for (const int loop : plan.ordered_loops()) kernel.hints[loop].in_order = true;
    AtomicExpander expander(kernel, plan);
    std::shared_ptr<const Graph> expanded = expander.run();
    if (!expander.has_expanded()) return has_changed || !plan.ordered_loops().empty();
    kernel.tasks[0].graph = std::move(expanded);
    has_changed = true;
  }
}

}  // namespace taichi_lite::passes::autodiff
