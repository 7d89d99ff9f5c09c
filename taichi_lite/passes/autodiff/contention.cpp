#include "taichi_lite/passes/autodiff/contention.h"

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"

namespace taichi_lite::passes::autodiff {

std::set<int> contended_buffers(const ir::Kernel& kernel, const ir::Graph& graph,
                                const ir::Node& loop) {
  const analysis::Accesses accesses(kernel, ir::Parallel(loop).body(), {});
  const ir::NodeMap<bool> invariant = analysis::invariant_values(graph, loop);
  std::set<int> contended;
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const ir::Values& own = accesses.to(buffer);
    if (own.empty() || kernel.buffer(buffer).kind == ir::Buffer::Kind::local) continue;
    const bool shares_storage = accesses.is_aliased(buffer) && !accesses.is_read_only(buffer);
    if (shares_storage || !analysis::changes_are_disjoint(loop, own, invariant))
      contended.insert(buffer);
  }
  return contended;
}

}  // namespace taichi_lite::passes::autodiff
