#include "taichi_lite/ops/groups.h"

#include <limits>
#include <utility>

#include "taichi_lite/ops/accumulate.h"
#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

std::string_view name_of(GroupLayout layout) {
  return layout == GroupLayout::bounds ? "indptr" : "index";
}

// Adds axes of one element: at the end, or around a lone axis so that it becomes `axis`.
Array with_rank(const Array& positions, int rank, int axis) {
  Array view = positions;
  while (view.rank() < rank) {
    view.extents.push_back(1);
    view.strides.push_back(0);
  }
  if (positions.rank() == 1 && axis != 0) {
    std::swap(view.extents[0], view.extents[axis]);
    std::swap(view.strides[0], view.strides[axis]);
  }
  return view;
}

void require_broadcast(const Grouping& grouping, const Array& positions, const Sizes& extents,
                       Groups::Each each) {
  const auto refuse = [&](std::string_view rule) {
    throw Error(ErrorKind::argument,
                concatenate(name_of(grouping.layout), " ", rule, ", but it has shape ",
                            describe(grouping.positions.extents), " and the values have ",
                            describe(extents), ", with dim ", grouping.axis));
  };
  if (positions.rank() > extents.size()) refuse("cannot have more axes than the values");
  const bool is_bounds = grouping.layout == GroupLayout::bounds;
  const bool is_ordered = is_bounds || grouping.layout == GroupLayout::sorted;
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (positions.extents[axis] == 1) continue;
    if (axis == grouping.axis && (is_bounds || each == Groups::Each::group)) continue;
    if (positions.extents[axis] != extents[axis]) refuse("must broadcast to the values");
    if (is_ordered && axis > grouping.axis) refuse("must have dim as its last axis");
  }
  if (is_bounds && positions.extents[grouping.axis] == 0) refuse("needs at least one entry");
}

}  // namespace

Groups::Groups(Context& context, const Grouping& grouping, const Sizes& extents, Each each)
    : context_(context),
      layout_(grouping.layout),
      axis_(axis_for(grouping.axis, extents.size())),
      given_(at_least_1d(grouping.positions)),
      given_axis_(given_.rank() == 1 ? 0 : axis_),
      positions_(with_rank(given_, extents.size(), axis_)) {
  require_integers(given_, name_of(layout_));
  require_broadcast({layout_, grouping.positions, axis_}, positions_, extents, each);
  if (grouping.count < 0 || grouping.count >> 62 != 0) {
    throw Error(ErrorKind::argument, concatenate("dim_size cannot be ", grouping.count));
  }
  if (given_axis_ >= given_.rank()) given_ = positions_;
  positions_ = positions_.without_repeats(axis_);
  const std::int64_t length = positions_.extents[axis_];
  if (layout_ == GroupLayout::bounds) {
    members_ = extents.with(axis_, grouping.count);
    groups_ = extents.with(axis_, length - 1);
    const Array distinct = given_.without_repeats(given_axis_);
    segments_.emplace(context, positions_, axis_,
                      check_bounds(context, distinct, given_axis_, grouping.count));
    return;
  }
  members_ = each == Each::member ? extents : extents.with(axis_, length);
  groups_ = extents.with(axis_, grouping.count);
  positions_ = positions_.resized(positions_.extents.with(axis_, member_count()));
  // No pass reads the index of an array with no elements.
  if (layout_ == GroupLayout::sorted || (product(members_) == 0 && member_count() > 0))
    check_index();
}

DType Groups::counting_type() const {
  return member_count() < std::numeric_limits<std::int32_t>::max() ? DType::i32 : DType::i64;
}

void Groups::check_index() {
  AxisIndex{given_, axis_, groups_[axis_]}.check(context_);
  if (layout_ == GroupLayout::sorted) {
    require_ascending(context_, given_.without_repeats(), given_axis_, "index");
  }
  is_checked_ = true;
}

void Groups::refuse_index() const { AxisIndex{given_, axis_, groups_[axis_]}.refuse(context_); }

const Segments& Groups::segments() {
  if (segments_) return *segments_;
  const Array& bounds =
      sorted_bounds_.emplace(bounds_of(context_, positions_, axis_, groups_[axis_]));
  return segments_.emplace(context_, bounds, axis_,
                           check_bounds(context_, bounds, axis_, member_count()));
}

Array Groups::reduce(const Array& source, Fold fold, DType total, const Array* other) {
  const Bits start = fold.combine == Combine::add ? 0 : identity(fold.combine, total);
  if (layout_ == GroupLayout::bounds || layout_ == GroupLayout::sorted) {
    return segments().reduce(source, {fold, total, total, start, other});
  }
  const Sizes extents = source.extents.with(axis_, groups_[axis_]);
  Array totals = fold.gives_ranks() ? context_.allocate_temporary(total, extents)
                                    : full(context_, total, start, extents);
  if (fold.gives_ranks()) convert(context_, totals, Array::filled(total, start, extents));
  const bool in_order = layout_ == GroupLayout::index_in_order && is_float(total) &&
                        (fold.combine == Combine::add || fold.combine == Combine::mul);
  const Array index = positions_.resized(source.extents);
  if (!accumulate(context_,
                  {totals, axis_, index, source, fold, in_order, other, &buckets_, is_checked_})) {
    refuse_index();
  }
  is_checked_ = true;
  return totals;
}

Array Groups::sizes() {
  if (layout_ == GroupLayout::bounds || layout_ == GroupLayout::sorted)
    return segments().lengths(counting_type());
  return reduce(Array::filled(counting_type(), 1, positions_.extents), {Combine::add},
                counting_type());
}

Array Groups::spread(std::string_view name, DType dtype, Spread::Arrays own, Spread::Arrays group,
                     Spread::Formula formula) {
  Array result = context_.allocate_uncleared(dtype, members_);
  const Spread job{name, result, axis_, own, group, formula};
  const Array positions = positions_.resized(members_.with(axis_, positions_.extents[axis_]));
  if (layout_ == GroupLayout::bounds) {
    spread_over_segments(context_, job, positions);
  } else if (!spread_by_index(context_, job, positions, is_checked_)) {
    refuse_index();
  }
  return result;
}

}  // namespace taichi_lite::ops
