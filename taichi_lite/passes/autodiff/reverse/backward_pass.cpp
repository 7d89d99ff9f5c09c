#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"

#include <utility>

#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/drop_unread_writes.h"
#include "taichi_lite/passes/autodiff/reverse/reverser.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

BackwardPass build_backward_pass(const Kernel& prepared, Shadows gradients, Runner runner) {
  const Graph& graph = *prepared.tasks[0].graph;
  Kernel kernel = prepared;
  NodeMap<bool> active = find_active_values(kernel, gradients, "grad");
  Reverser plain(kernel, graph, gradients, active, runner, false);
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
    Reverser careful(kernel, graph, gradients, active, runner, true);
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

}  // namespace taichi_lite::passes::autodiff
