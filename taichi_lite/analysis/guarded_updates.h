// Recognises the plain updates of a shared element that test it first, and whose outcome is the
// same in any order of the iterations:
//
//   if v > best: best = v                   an extreme
//   best = v if v > best else best
//   if not found and p: found = 1           a flag, which changes once
//   ok = ok and p
#pragma once

#include <optional>

#include "taichi_lite/analysis/reach.h"

namespace taichi_lite::analysis {

struct GuardedUpdate {
  ir::AtomicOp atomic;     // `min` or `max` for an extreme, and `exchange` for a flag
  std::optional<Bits> to;  // what a flag changes to

  bool operator==(const GuardedUpdate&) const = default;
};

// `accesses` are the parallel loop's loads and stores of one element. Nothing but those stores may
// depend on the loads, so `if v > best: best = v; winner = i` is no such update.
std::optional<GuardedUpdate> find_guarded_update(const ir::Graph& graph, const Reach& reach,
                                                 const ir::Values& accesses);

}  // namespace taichi_lite::analysis
