#include "taichi_lite/passes/autodiff/tape/recording.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/ir/operands.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"
#include "taichi_lite/passes/autodiff/sparse/active_cells.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"
#include "taichi_lite/passes/autodiff/tape/order_updates.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// A stencil that loads each scalar this often is better served by a copy.
constexpr int loads_worth_a_copy = 4;

// Marks the values that cannot be found again once the launch is over.
NodeMap<bool> find_fleeting(const Kernel& kernel, const AccessOrder& order,
                            const std::set<int>& unstable) {
  NodeMap<bool> fleeting(*kernel.tasks[0].graph);
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    const bool is_lost_load =
        node.op == Op::load &&
        (analysis::is_internal(kernel.buffer(node.buffer())) || unstable.contains(node.buffer()) ||
         !order.writes_after(node).empty());
    fleeting[&node] =
        node.used && (is_lost_load || node.op == Op::atomic || node.op == Op::random_bits);
  });
  return fleeting;
}

// Adds the appends, and the questions and struct-fors that a tree would answer otherwise by then.
void add_fleeting_activity(const Kernel& kernel, const Shadows& gradients, bool logs_activity,
                           NodeMap<bool>& fleeting) {
  const TreeChanges changes(kernel);
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (node.op == Op::append) fleeting[&node] = node.used;
    if (!asks_what_is_active(kernel, node)) return;
    // The backward pass itself changes a tree that the launch refills.
    fleeting[&node] = logs_activity || changes.change_after(node) != nullptr ||
                      changes.refills(changes.asked_by(node).tree) ||
                      (node.op == Op::parallel && needs_opposite_order(kernel, node, gradients));
  });
}

// Moves loads from the frames into slices, where that takes less room.
void plan_slices(const Kernel& kernel, const AccessOrder& order, LogPlan& plan) {
  std::vector<LoggedSlice> slices;
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (!plan.logged[&node] || node.op != Op::load || order.loops_around(node) == 0 ||
        analysis::is_internal(kernel.buffer(node.buffer())) ||
        kernel.buffer(node.buffer()).is_sparse()) {
      return;
    }
    LoggedSlice own{order.statement_of(node), node.buffer(), {}, {&node}};
    const auto is_within = [&](Value write) { return order.statement_of(*write) == own.statement; };
    if (std::ranges::any_of(order.writes_before(node), is_within)) return;
    for (const Value index : LogicalAccess(node).indices())
      own.indices.push_back(order.is_known_at_root(index) ? index : nullptr);
    const auto same = std::ranges::find_if(slices, [&](const LoggedSlice& slice) {
      return std::tie(slice.statement, slice.buffer, slice.indices) ==
             std::tie(own.statement, own.buffer, own.indices);
    });
    same == slices.end() ? slices.push_back(own) : same->loads.push_back(&node);
  });
  for (const LoggedSlice& slice : slices) {
    const bool is_one_element = std::ranges::count(slice.indices, nullptr) == 0;
    const bool is_in_inner_loop =
        std::ranges::any_of(slice.loads, [&](Value load) { return order.loops_around(*load) > 1; });
    const int scalars = kernel.buffer(slice.buffer).element.count();
    if (!is_one_element && !is_in_inner_loop &&
        std::ssize(slice.loads) < std::int64_t{loads_worth_a_copy} * scalars) {
      continue;
    }
    for (const Value load : slice.loads) plan.logged[load] = false;
    plan.slices.push_back(slice);
  }
}

}  // namespace

Recording record(Kernel traced, const Shadows& gradients, Variant variant, std::set<int> unstable,
                 bool logs_activity) {
  for (const auto& [buffer, gradient] : gradients) unstable.insert(gradient);
  Kernel kernel = std::move(traced);
  prepare_for_reverse_mode(kernel, gradients);
  const TreeChanges changes(kernel);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (changes.deactivates(kernel.buffer(buffer))) unstable.insert(buffer);
  }
  const bool is_reordered = order_updates(kernel, gradients, variant, unstable);
  const AccessOrder order(kernel, variant);

  // A trial with every fleeting value in the log shows which of them the backward pass reads.
  Kernel with_log = kernel;
  LogPlan plan{add_array(with_log, "log", DType::u32), find_fleeting(kernel, order, unstable), {}};
  add_fleeting_activity(kernel, gradients, logs_activity, plan.logged);
  const LogReading trial = read_log(with_log, plan);
  const NodeMap<bool> read = build_backward_pass(trial.kernel, gradients, Runner::tape).read;
  Values needs;
  for (const auto& [access, copy] : trial.copies) {
    if (read[copy]) needs.push_back(access);
  }
  plan.logged = NodeMap<bool>(*kernel.tasks[0].graph);
  bool has_log = false;
  for (const auto& [value, load] : trial.log_loads) {
    if (read[load]) has_log = plan.logged[value] = true;
  }

  Recording recording{{}, {}, kernel, AccessBounds(kernel, order, needs)};
  if (has_log) {
    plan_slices(kernel, order, plan);
    auto [forward, size] = write_log(with_log, plan, variant);
    recording.forward = std::move(forward);
    recording.log_size = std::move(size);
    recording.replay = read_log(with_log, plan).kernel;
  } else if (is_reordered) {
    recording.forward = kernel;
  }
  if (recording.forward) mark_written_parameters(*recording.forward);
  return recording;
}

Kernel backward_kernel(const Recording& recording, const Shadows& gradients) {
  return build_backward_pass(recording.replay, gradients, Runner::tape).kernel;
}

}  // namespace taichi_lite::passes::autodiff
