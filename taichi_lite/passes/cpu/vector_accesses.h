// The half of `mask_lanes` that deals with memory. With `i` the loop's index:
//
//   x[i]             one vector load or store
//   x[min(i, n)]     the same if a test finds the offsets consecutive, as they usually are
//   x[index[i]]      a gather, or a scatter in a `per_lane` loop
//   total[0] += v    the lanes are added up, and update it once
//   sums[i] += v     one vector load and store in the thread's copy
//   x[n++] = v       one atomic for all the lanes, and one store of their values packed together
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>

#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/cpu/dense_updates.h"
#include "taichi_lite/passes/cpu/lane_batch.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// An affine value, such as `2 * i + 1`, is mapped to its scalar in lane 0, and becomes a vector
// only where one is needed. The derived class handles control flow, and keeps the mask up to date.
class AccessVectorizer : public ir::Rewriter {
 public:
  AccessVectorizer(const ir::Kernel& kernel, ir::Task& task, Variant variant, const Target& target);

 protected:
  // Scatters and atomics are put off, so that one pass over the lanes does many of them.
  void rewrite_access(const ir::Node& access);
  // Emits those that were put off. This has to come before the mask changes or the region ends.
  void flush_accesses() { dense_.flush(mask_); }
  // Whether the access does no harm when no lane is active.
  [[nodiscard]] bool is_safe_without_lanes(const ir::Node& access) const;

  // The lanes that are active in the code being built.
  [[nodiscard]] ir::Value mask() const { return mask_; }
  void set_mask(ir::Value mask) { mask_ = mask; }

  [[nodiscard]] const ir::NodeMap<analysis::Variation>& variation() const { return variation_; }
  // A value of the source in every lane. It is a scalar if it is uniform.
  ir::Value spread(ir::Value value);
  ir::Values spread(std::span<const ir::Value> values);

  ir::Value both(ir::Value left, ir::Value right);
  ir::Value negated(ir::Value condition);
  ir::Value lane_numbers(DType type);
  [[nodiscard]] int lanes() const { return lanes_; }

 private:
  using Side = std::function<ir::Values()>;

  ir::Value all_lanes() { return builder().boolean(true); }

  // How the access's offset differs between the lanes.
  [[nodiscard]] analysis::Variation offsets_of(const ir::Node& access) const;
  [[nodiscard]] bool is_local(const ir::Node& access) const;
  [[nodiscard]] bool is_dense(const ir::Node& access) const;
  [[nodiscard]] bool takes_mask(const ir::Node& access) const;

  bool may_take_short_cut();
  std::optional<int> usual_dense_stride(const ir::Node& access);
  ir::Values test_stride(const ir::Node& access, int stride,
                         const std::function<ir::Values(ir::Value first)>& in_step,
                         const Side& otherwise);
  ir::Value is_inside(const ir::Node& access);

  // Lane k is at `offset + k * stride`. A varying offset has a stride of zero.
  ir::Values read_at(const ir::Node& access, ir::Value offset, std::int64_t stride, ir::Value mask);
  void write_at(const ir::Node& access, ir::Value offset, std::int64_t stride, ir::Value mask,
                const ir::Values& values);
  ir::Values gather(const ir::Node& access);
  void scatter(const ir::Node& access, const ir::Values& values);

  ir::Values vectorize_read(const ir::Node& access);
  void blend_into_cells(const ir::Node& access, const ir::Values& values);
  void vectorize_write(const ir::Node& access);
  void update_by_runs(const ir::Node& update, ir::Address address, const ir::Values& data);
  void vectorize_update(const ir::Node& access);

  // The places that a counter has handed to the lanes.
  struct Tickets {
    ir::Value first;  // uniform
    ir::Value mask;   // the lanes that took one
  };
  void take_tickets(const ir::Node& update);
  bool try_packed_write(const ir::Node& write, const ir::Values& values);
  void scatter_without_mask(const ir::Node& write, ir::Values values);

  const ir::Kernel& kernel_;
  ir::Task& task_;
  const Target& target_;
  Variant variant_;
  int lanes_;
  int short_cuts_ = 0;
  bool looks_for_runs_ = false;
  ir::NodeMap<analysis::Variation> variation_;
  ir::NodeMap<std::optional<std::int64_t>> usual_stride_;
  ir::Value mask_;
  LaneBatch batch_;
  DenseUpdates dense_;
  std::unordered_map<ir::Value, Tickets> tickets_;  // by the source's update
};

}  // namespace taichi_lite::passes
