// Finds the stores that change an element by one kind of operation, as `s = s + a[i] - b[i]` and
// `x[k] *= 2` do.
#pragma once

#include <map>
#include <optional>

#include "taichi_lite/analysis/reach.h"

namespace taichi_lite::analysis {

struct PlainUpdate {
  // The load, then each operation on the way to the stored value. Nothing else uses any of them.
  ir::Values steps;
  // Atomics of this kind do the same, up to rounding. There are none for a division.
  std::optional<ir::AtomicOp> atomic;
  // Whether those atomics also round as the steps do, which they do not if a step is a cast.
  bool is_exact = true;
  // Whether the load is known to be of the stored element. Otherwise only the run can tell.
  bool is_certain = true;

  // Whether it stores what it has loaded, which is all that is left of `x[k] *= 1`.
  [[nodiscard]] bool changes_nothing() const { return steps.size() == 1; }
};

// By store, for one buffer of the graph's parallel loop.
using PlainUpdates = std::map<const ir::Node*, PlainUpdate>;

class PlainUpdateFinder {
 public:
  PlainUpdateFinder(const ir::Kernel& kernel, const ir::Graph& graph, Variant variant,
                    const Reach& reach);

  [[nodiscard]] PlainUpdates find(int buffer) const;

 private:
  void survey(const ir::Region& region);
  bool trace_back(ir::Value value, const ir::Node& store, ir::Values& steps, int depth) const;
  [[nodiscard]] bool is_undisturbed(const ir::Node& load, const ir::Node& store) const;

  const ir::Kernel& kernel_;
  Variant variant_;
  const Reach& reach_;
  ir::NodeMap<int> uses_;
  ir::NodeMap<const ir::Region*> regions_;
  ir::Values changes_;                  // to any buffer, in program order
  ir::NodeMap<std::size_t> positions_;  // how many of those come before a node
};

}  // namespace taichi_lite::analysis
