#include "taichi_lite/passes/simt/choose_block_lanes.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string_view>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/threads.h"
#include "taichi_lite/passes/simt/thread_indices.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A longer body has enough independent work, and would spill at twice the width.
constexpr int short_body = 300;
// Shorter rows are not worth the lanes that they would leave idle.
constexpr std::int64_t shortest_row = 8;

struct Choice {
  int lanes;
  std::string_view reason;
};

// Whether one thread's access may meet another's write, as in `pad[t] += pad[t + 16]`. Arrays that
// differ before their last index are taken for the two halves of a double buffer.
bool may_meet(const Node& first, const Node& second) {
  if (first.buffer() != second.buffer() || (!first.traits().writes && !second.traits().writes))
    return false;
  const auto left = LogicalAccess(first).address();
  const auto right = LogicalAccess(second).address();
  return (first.op == Op::load || second.op == Op::load) && left.back() != right.back() &&
         std::ranges::equal(left.first(left.size() - 1), right.first(right.size() - 1));
}

// On a GPU the threads of a warp usually run in step, and older programs leave out the barriers
// between them.
bool may_count_on_lockstep(const Kernel& kernel, const Region& body) {
  constexpr std::size_t window = 64;  // of earlier accesses that each is compared with
  Values recent;
  bool found = false;
  walk(body, [&](const Node& node) {
    if (is_block_barrier(node)) recent.clear();
    if (!is_shared_access(kernel, node)) return;
    found = found || std::ranges::any_of(recent, [&](Value each) { return may_meet(*each, node); });
    if (recent.size() == window) recent.erase(recent.begin());
    recent.push_back(&node);
  });
  return found;
}

// The largest power of two that divides each row length that the threads are split by.
std::optional<std::int64_t> row_length(const Region& body) {
  std::optional<std::int64_t> shortest;
  walk(body, [&](const Node& node) {
    const std::int64_t row = split_of_thread(node).value_or(ThreadSplit{}).row;
    if (const std::int64_t part = row & -row; part >= shortest_row)
      shortest = std::min(shortest.value_or(part), part);
  });
  return shortest;
}

std::optional<Choice> forced_choice(const Kernel& kernel, const Task& task, int requested) {
  const Region& body = analysis::parallel_loop(*task.graph).regions[0];
  bool uses_warps = false;
  bool prints = false;
  walk(body, [&](const Node& node) {
    uses_warps = uses_warps || (node.traits().convergent && !is_block_barrier(node));
    prints = prints || node.op == Op::print;
  });
  if (uses_warps) return Choice{warp_size, "a vector is a warp"};
  if (task.threads_per_block == 1) return Choice{1, "nothing runs beside it"};
  if (may_count_on_lockstep(kernel, body))
    return Choice{warp_size, "the threads of a warp may read each other's writes with no barrier"};
  if (analysis::uses_call_stack(kernel, body))
    return Choice{1, "each takes its own way through a recursion"};
  if (prints) return Choice{1, "the loop prints"};
  if (!analysis::awaited_atomics(body).empty())
    return Choice{1, "an inner loop may wait on an atomic's result"};
  if (task.hints.lanes != 0) requested = task.hints.lanes;
  if (requested != 0) return Choice{requested, "this width was requested"};
  return std::nullopt;
}

Choice choose(const Kernel& kernel, const Task& task, int requested, const Target& target) {
  if (const std::optional<Choice> forced = forced_choice(kernel, task, requested)) return *forced;
  const Region& body = analysis::parallel_loop(*task.graph).regions[0];
  const int native = target.vector_bits / 32;
  const std::int64_t useful =
      row_length(body).value_or(analysis::code_size(body) <= short_body ? 2 * native : native);
  const auto block = static_cast<int>(std::bit_ceil(static_cast<unsigned>(task.threads_per_block)));
  return {static_cast<int>(std::min<std::int64_t>({useful, block, 2 * native})),
          "each vector of them runs from one barrier to the next"};
}

}  // namespace

bool has_free_lanes(const Kernel& kernel, const Task& task, int requested) {
  return task.threads_per_block > 0 && !forced_choice(kernel, task, requested);
}

void choose_block_lanes(Kernel& kernel, int requested, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block == 0) continue;
    const Choice choice = choose(kernel, task, requested, target);
    task.lanes = choice.lanes;
    task.lanes_reason =
        concatenate("blocks of ", task.threads_per_block,
                    task.threads_per_block == 1 ? " thread; " : " threads; ", choice.reason);
  }
}

}  // namespace taichi_lite::passes
