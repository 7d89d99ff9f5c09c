// The base of the passes that run several iterations of a loop together. What differs between the
// iterations is built once for each, and the rest, inner loops included, once for all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// Whether iterations of the task's parallel loop that differ on this axis may run in step, as lanes
// do.
bool may_jam_axis(const ir::Kernel& kernel, const ir::Task& task, std::size_t jammed,
                  const analysis::Accesses& accesses, Variant variant);

// How many iterations an inner loop of the region gains from serving together, or 1. `differs` and
// `by_lane` mark what differs between those iterations, and between the lanes.
int count_worth_jamming(const ir::Node& node, const ir::NodeMap<bool>& differs,
                        const ir::NodeMap<bool>& by_lane, const Target& target);

// Halves the count until that many copies of the region are quick to compile.
int limit_by_size(int count, const ir::Region& region, const ir::NodeMap<bool>& differs);

class Jammer : public ir::Rewriter {
 public:
  explicit Jammer(const ir::Graph& graph) : Rewriter(graph), copies_(graph) {}

 protected:
  // Begins a group of `count` iterations, the first of which has the index `first`. `differs` comes
  // from `find_dependence`, and has to outlive the group.
  void start_group(ir::Value index, ir::Value first, int count, const ir::NodeMap<bool>& differs,
                   std::int64_t step = 1);
  // The same, with the index of each iteration.
  void start_group(ir::Value index, ir::Values indices, const ir::NodeMap<bool>& differs);
  // Builds the node for all the iterations.
  void jam(const ir::Node& node, const ir::Node* owner = nullptr);
  virtual void jam_body(const ir::Region& region, const ir::Node* owner);
  // Builds all these nodes for one iteration, then all for the next, and so on.
  void repeat(std::span<const ir::Node* const> nodes);
  // The one that `repeat` is building.
  [[nodiscard]] int iteration() const { return iteration_; }
  // Makes a value that has been built so stand for that of one iteration.
  void select_copy(ir::Value value, int iteration);

 private:
  [[nodiscard]] bool differs(ir::Value value) const { return (*differs_)[value]; }
  [[nodiscard]] int count_of(ir::Value value) const { return differs(value) ? count_ : 1; }

  // The values as their receivers take them: one for each iteration, or one for all.
  ir::Values spread(std::span<const ir::Value> values, const ir::Values& receivers);
  void receive(const ir::Values& receivers, std::span<const ir::Value> all);

  void jam_branch(const ir::Node& node);
  void jam_loop(const ir::Node& node);

  int count_ = 1;
  int iteration_ = 0;
  const ir::NodeMap<bool>* differs_ = nullptr;
  ir::NodeMap<ir::Values> copies_;  // of a value that differs
};

}  // namespace taichi_lite::passes
