#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"

#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/drop_unread_writes.h"
#include "taichi_lite/passes/autodiff/reverse/reverser.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// A GPU's thread has 64 KiB of local memory, and the kernel's own variables need some of it.
constexpr std::int64_t room_for_histories = std::int64_t{48} << 10;

// `kernel` is the prepared one, with the buffers of the gradients.
BackwardPass reverse(Kernel kernel, const Graph& graph, const Shadows& gradients,
                     NodeMap<bool> active, Runner runner, unsigned history_base) {
  Reverser plain(kernel, graph, gradients, active, runner, false, history_base);
  const std::shared_ptr<const Graph> whole = plain.build();
  const Remainder remainder = drop_unread_writes(kernel, *whole);
  plain.obstacles().check(kernel, *remainder.graph);
  NodeMap<bool> needed(graph);
  for (const auto& [access, load] : plain.loads()) {
    needed[access] = needed[access] || remainder.loaded[load];
  }
  std::shared_ptr<const Graph> backward = remainder.graph;
  NodeMap<bool> read = needed;
  // Telling racing stores apart takes more values. It copes if they are stale, so they do not count
  // as needed, and it is left out if they cannot be computed.
  if (plain.met_races()) {
    Reverser careful(kernel, graph, gradients, active, runner, true, history_base);
    const std::shared_ptr<const Graph> in_rounds = careful.build();
    const Remainder better = drop_unread_writes(kernel, *in_rounds);
    if (Obstacles::are_absent(*better.graph)) {
      backward = better.graph;
      for (const auto& [access, load] : careful.loads()) {
        read[access] = read[access] || better.loaded[load];
      }
    }
  }
  kernel.tasks[0].graph = std::move(backward);
  for (Tree& tree : kernel.trees) tree.kept_inactive.clear();
  Signature& signature = kernel.signature;
  signature.name += "_grad";
  signature.results.clear();
  signature.result_slots = 0;
  signature.messages.clear();
  signature.uses_random = false;
  mark_written_parameters(kernel);
  return {std::move(kernel), std::move(active), std::move(needed), std::move(read)};
}

// Histories are the only local buffers that reversing adds to those of `before`.
std::int64_t bytes_of_histories(const Kernel& before, const Kernel& backward) {
  std::set<int> counted;
  std::int64_t bytes = 0;
  walk(backward.tasks[0].graph->root, [&](const Node& node) {
    if (!analysis::is_access(node) || node.buffer() < std::ssize(before.buffers)) return;
    const Buffer& buffer = backward.buffer(node.buffer());
    if (buffer.kind != Buffer::Kind::local || !counted.insert(node.buffer()).second) return;
    bytes += std::int64_t{buffer.element.count()} * byte_size(buffer.dtype);
  });
  return bytes;
}

}  // namespace

BackwardPass build_backward_pass(const Kernel& prepared, Shadows gradients, Runner runner) {
  const Graph& graph = *prepared.tasks[0].graph;
  Kernel kernel = prepared;
  const NodeMap<bool> active = find_active_values(kernel, gradients, "grad");
  // A smaller base keeps fewer states of each loop, and computes more of them again.
  for (const unsigned base : {32U, 8U, 4U}) {
    BackwardPass backward = reverse(kernel, graph, gradients, active, runner, base);
    if (bytes_of_histories(kernel, backward.kernel) <= room_for_histories) return backward;
  }
  return reverse(std::move(kernel), graph, gradients, active, runner, 2);
}

}  // namespace taichi_lite::passes::autodiff
