// The elements along one axis, sorted into groups by an index or by the bounds of segments. It
// offers the two passes that every grouped op is made of, whichever way the groups are given.
//
// An array has an element along the axis for each member, or one for each group. For edge features
// of shape (edges, 16) and the node that each edge points to, those are (edges, 16) and (nodes,
// 16).
#pragma once

#include <optional>

#include "taichi_lite/ops/buckets.h"
#include "taichi_lite/ops/grouped_ops.h"
#include "taichi_lite/ops/segments.h"
#include "taichi_lite/ops/spread.h"

namespace taichi_lite::ops {

class Groups {
 public:
  enum class Each : std::uint8_t { member, group };

  // `extents` are those of one of the op's arrays. It checks the shapes and any bounds. An index is
  // checked by the first pass that uses it.
  Groups(Context& context, const Grouping& grouping, const Sizes& extents, Each each);
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;
  ~Groups() = default;

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] std::int64_t member_count() const { return members_[axis_]; }
  // i32 if that holds every position and every number of members, and otherwise i64.
  [[nodiscard]] DType counting_type() const;
  [[nodiscard]] const Sizes& extents(Each each) const {
    return each == Each::member ? members_ : groups_;
  }

  // One total for each group. An empty group's is the identity, and +0.0 for a sum.
  Array reduce(const Array& source, Fold fold, DType total, const Array* other = nullptr);
  // The number of members of each group, with an extent of 1 where columns share groups.
  Array sizes();
  // One value for each member; see Spread.
  Array spread(std::string_view name, DType dtype, Spread::Arrays own, Spread::Arrays group,
               Spread::Formula formula);

 private:
  void check_index();
  [[noreturn]] void refuse_index() const;
  const Segments& segments();

  Context& context_;
  GroupLayout layout_;
  int axis_;
  Array given_;  // the positions as the caller knows them, for errors
  int given_axis_;
  Array positions_;  // the same with every axis, and an extent of 1 where they are broadcast
  Sizes members_;
  Sizes groups_;
  bool is_checked_ = false;
  std::optional<Buckets> buckets_;
  std::optional<Array> sorted_bounds_;
  std::optional<Segments> segments_;
};

}  // namespace taichi_lite::ops
