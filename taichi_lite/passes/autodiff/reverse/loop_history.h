// Gives the backward pass the state of a serial loop at each iteration, from the last to the first,
// in a fixed amount of local memory.
//
// Written in base K, the number of an iteration has a lowest digit that is not zero. That digit and
// its place choose the slot where the state is saved. So the slots hold the last K iterations, the
// last K multiples of K, and so on. When the backward pass has used up one place, it refills it by
// running the loop from a state of the next. N iterations are thus run log_K(N) times over.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Iterations are numbered from zero, in an unsigned type.
class LoopHistory {
 public:
  using Advance = std::function<ir::Values(ir::Value iteration, const ir::Values& state)>;

  // `count` is the number of iterations, if that is known. `largest_base` is a power of two.
  LoopHistory(ir::Kernel& kernel, std::vector<DType> types, std::optional<std::int64_t> count,
              unsigned largest_base);

  // The forward pass calls this for every iteration in turn.
  void save(ir::GraphBuilder& b, ir::Value iteration, const ir::Values& state) const;
  // The backward pass calls this for each of the `count` iterations in reverse. `advance` builds
  // one iteration without its effects.
  ir::Values recall(ir::GraphBuilder& b, ir::Value iteration, ir::Value count,
                    const Advance& advance) const;

 private:
  ir::Value place_of(ir::GraphBuilder& b, ir::Value iteration) const;
  ir::Value slot_of(ir::GraphBuilder& b, ir::Value iteration) const;
  ir::Values load(ir::GraphBuilder& b, ir::Value iteration) const;
  void refill(ir::GraphBuilder& b, ir::Value iteration, const Advance& advance) const;

  std::vector<DType> types_;
  std::vector<int> buffers_;
  int digit_bits_ = 0;
  int places_ = 0;
  bool holds_all_ = false;  // each iteration has a slot of its own
};

}  // namespace taichi_lite::passes::autodiff
