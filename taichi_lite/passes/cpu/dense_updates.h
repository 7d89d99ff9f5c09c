// Collects the updates whose lanes lie a constant stride apart, and applies them a vector at a
// time. For `sums[j] += v` on 16 lanes:
//
//   if is_private:  # the launch gave this thread a copy
//       copy_of_sums[at : at + 16] += v
//   else:
//       for each lane: atomic_add(sums[at + lane], v[lane])
//
// The components of a vector element wait for one another, since only together do they cover an
// unbroken stretch of memory. A target with no copies is private when one thread runs the loop.
#pragma once

#include <cstdint>
#include <vector>

#include "taichi_lite/passes/cpu/lane_batch.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

class DenseUpdates {
 public:
  DenseUpdates(ir::GraphBuilder& builder, const ir::Task& task, const Target& target,
               LaneBatch& batch)
      : builder_(builder), task_(task), target_(target), batch_(batch) {}

  struct Update {
    const ir::Node* model;
    ir::Address address;  // of lane 0
    ir::Value offsets;    // of every lane
    std::int64_t stride;
    ir::Values data;
  };
  void add(Update update);
  // All the updates since the last call have this mask. It leaves the batch empty.
  void flush(ir::Value mask);

 private:
  using Group = std::vector<Update>;  // with one address, and so one stride

  // Whether no other thread updates the memory that this one does.
  ir::Value is_private(const ir::Node& update);
  void apply_to_vectors(const Group& group, ir::Value mask);
  void apply_by_lanes(const Group& group, ir::Value mask);
  void apply(const Group& group, ir::Value mask);

  ir::GraphBuilder& builder_;
  const ir::Task& task_;
  const Target& target_;
  LaneBatch& batch_;
  std::vector<Group> groups_;
};

}  // namespace taichi_lite::passes
