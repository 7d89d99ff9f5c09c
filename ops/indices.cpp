#include "taichi_lite/ops/indices.h"

#include <limits>
#include <string>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

constexpr std::int64_t nowhere = std::numeric_limits<std::int64_t>::max();
// A search for one bound takes as long as a pass over this many positions.
constexpr std::int64_t positions_per_search = 64;

std::string show(Context& context, const Array& array, std::int64_t position) {
  const Bits bits = context.read(array, position);
  return is_signed_integer(array.dtype) ? std::to_string(decode_integer(array.dtype, bits))
                                        : std::to_string(bits);
}

// "index[1, 2] = 7"
std::string show_entry(Context& context, std::string_view what, const Array& array,
                       std::int64_t position) {
  std::string place;
  std::int64_t rest = position;
  for (int axis = array.rank() - 1; axis >= 0; --axis) {
    place = concatenate(rest % array.extents[axis], place.empty() ? "" : ", ", place);
    rest /= array.extents[axis];
  }
  return concatenate(what, "[", place, "] = ", show(context, array, position));
}

Error out_of_range(const std::string& entry, int axis, std::int64_t extent) {
  return {ErrorKind::index,
          concatenate(entry, " is out of range for axis ", axis, " of size ", extent)};
}

Number as_index(const Number& value) { return dsl::cast(value, DType::i64); }

// The first position at which `is_bad` holds, or `nowhere`.
template <typename Test>
Number first_where(const WalkKernel& kernel, const Test& is_bad) {
  auto first = kernel.builder().variable(kernel.integer(nowhere));
  kernel.for_each([&](const Number& position, const Lines& operands) {
    kernel.builder().if_(is_bad(operands), [&] { dsl::atomic_min(first, position); });
  });
  return first;
}

std::int64_t first_outside(Context& context, const Array& index, std::int64_t limit) {
  const auto generate = [](const WalkKernel& kernel) {
    return first_where(kernel, [&](const Lines& operands) {
      return !is_within(as_index(operands[0].value()), kernel.scalar("limit"));
    });
  };
  return Walk(index.extents, {&index})
      .run(context, "check_index", {}, {{"limit", limit}}, generate, nowhere);
}

// The last position of each segment writes its end. Empty segments keep a zero.
std::optional<Number> trace_ends(const WalkKernel& kernel) {
  kernel.for_each([&](const Number& position, const Lines& operands) {
    const Line& bounds = operands[0];
    const Number segment = index_at(operands[1], position);
    const Number is_last = segment != index_at(operands[2], position);
    kernel.builder().if_(is_last & is_within(segment, bounds.length() - 1),
                         [&] { bounds.at(segment + 1) = position + 1; });
  });
  return std::nullopt;
}

// Gives the last segment that has a position its end, and each empty one the end of the one before.
std::optional<Number> trace_gaps(const WalkKernel& kernel) {
  dsl::Builder& builder = kernel.builder();
  kernel.for_each([&](const Number& /*item*/, const Lines& operands) {
    const Line& bounds = operands[0];
    const Line& index = operands[1];
    const Number last = index_at(index, index.length() - 1);
    auto end = builder.variable(kernel.integer(0));
    builder.serial_for(bounds.length(), [&](const Number& bound) {
      end = dsl::max(end, dsl::select(bound > last, index.length(), bounds[bound]));
      bounds.at(bound) = end;
    });
  });
  return std::nullopt;
}

std::optional<Number> trace_bounds_by_search(const WalkKernel& kernel) {
  kernel.for_each([&](const Number& segment, const Lines& operands) {
    operands[0].at(segment) = count_below(kernel.builder(), operands[1], segment);
  });
  return std::nullopt;
}

}  // namespace

void require_ascending(Context& context, const Array& values, int axis, std::string_view what) {
  const std::int64_t pairs = values.extents[axis] - 1;
  if (pairs < 1) return;
  const Array later = values.sliced(axis, 1, pairs);
  const auto generate = [](const WalkKernel& kernel) {
    return first_where(
        kernel, [](const Lines& operands) { return operands[1].value() < operands[0].value(); });
  };
  const std::int64_t pair =
      Walk(later.extents, {&values, &later}).run(context, "check_order", {}, {}, generate, nowhere);
  if (pair == nowhere) return;
  const std::int64_t step = product(values.extents.from(axis + 1));
  const std::int64_t before = pair + (pair / (pairs * step) * step);
  throw Error(ErrorKind::argument, concatenate(what, " must be sorted, but ",
                                               show_entry(context, what, values, before + step),
                                               " follows ", show(context, values, before)));
}

void require_integers(const Array& array, std::string_view what) {
  if (is_integer(array.dtype) && array.dtype != DType::u1) return;
  throw Error(ErrorKind::type, concatenate(what, " must hold integers, not ", name(array.dtype)));
}

int axis_for(std::int64_t dim, int rank) {
  if (dim >= -rank && dim < rank) return static_cast<int>(dim < 0 ? dim + rank : dim);
  throw Error(ErrorKind::index, concatenate("dim ", dim, " is out of range for an array with ",
                                            rank, rank == 1 ? " axis" : " axes"));
}

Array at_least_1d(const Array& array) { return array.rank() > 0 ? array : *array.flattened(0); }

void AxisIndex::check(Context& context) const {
  const Array distinct = given.without_repeats();
  const std::int64_t position = first_outside(context, distinct, limit);
  if (position == nowhere) return;
  throw out_of_range(show_entry(context, "index", distinct, position), axis, limit);
}

void AxisIndex::refuse(Context& context) const {
  check(context);
  throw Error(ErrorKind::index, "index held a value out of range, and changed during the call");
}

Number index_at(const Line& index, const Number& position) { return as_index(index[position]); }

Number is_within(const Number& value, const Number& limit) {
  return dsl::cast(value, DType::u64) < dsl::cast(limit, DType::u64);
}

Sizes selected_shape(const Array& indices, const Sizes& extents) {
  require_integers(indices, "indices");
  const int last = indices.rank() - 1;
  if (last < 0 || indices.extents[last] < 1 || indices.extents[last] > extents.size()) {
    throw Error(ErrorKind::argument,
                concatenate("the last axis of indices must have between 1 and data.ndim entries, "
                            "but indices has shape ",
                            describe(indices.extents), " and data ", describe(extents)));
  }
  Sizes shape(indices.extents.before(last));
  shape.append(extents.from(static_cast<int>(indices.extents[last])));
  return shape;
}

Array weigh_tuples(Context& context, const Array& indices, const Sizes& extents,
                   const Sizes& weights, std::int64_t start) {
  const auto generate = [](const WalkKernel& kernel) {
    return first_where(kernel, [&](const Lines& operands) {
      const Line& sum = operands[0];
      const Line& column = operands[1];
      const Number& extent = kernel.scalar("extent");
      const Number given = as_index(column.value());
      const Number entry =
          is_signed_integer(column.dtype()) ? dsl::select(given < 0, given + extent, given) : given;
      sum.place() = sum.value() + (entry * kernel.scalar("weight")) + kernel.scalar("start");
      return !is_within(entry, extent);
    });
  };
  const int last = indices.rank() - 1;
  const std::int64_t depth = indices.extents[last];
  const Array sums = full(context, DType::i64, 0, indices.extents.with(last, 1));
  for (int axis = 0; axis < depth; ++axis) {
    const Array entries = indices.sliced(last, axis, 1);
    const std::int64_t bad = Walk(sums.extents, {&sums, &entries})
                                 .run(context, "weigh_tuples", {},
                                      {{"extent", extents[axis]},
                                       {"weight", weights[axis]},
                                       {"start", axis == 0 ? start : 0}},
                                      generate, nowhere);
    if (bad == nowhere) continue;
    throw out_of_range(show_entry(context, "indices", indices, (bad * depth) + axis), axis,
                       extents[axis]);
  }
  return *sums.flattened(sums.rank());
}

void require_indptr(const Array& indptr) {
  require_integers(indptr, "indptr");
  if (indptr.rank() != 1 || indptr.extents[0] == 0) {
    throw Error(ErrorKind::argument,
                concatenate("indptr must have one axis and at least one entry, not the shape ",
                            describe(indptr.extents)));
  }
}

std::int64_t check_bounds(Context& context, const Array& indptr, int axis, std::int64_t rows) {
  const auto generate = [](const WalkKernel& kernel) {
    auto longest = kernel.builder().variable(kernel.integer(0));
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) {
      const Number begin = as_index(operands[0].value());
      const Number end = as_index(operands[1].value());
      const Number is_valid = (begin >= 0) & (begin <= end) & (end <= kernel.scalar("rows"));
      dsl::atomic_max(longest, dsl::select(is_valid, end - begin, kernel.integer(nowhere)));
    });
    return Number(longest);
  };
  // A lone entry is checked as an empty segment.
  const std::int64_t segments = indptr.extents[axis] - 1;
  const Array ends = segments == 0 ? indptr : indptr.sliced(axis, 1, segments);
  const std::int64_t longest = Walk(ends.extents, {&indptr, &ends})
                                   .run(context, "check_indptr", {}, {{"rows", rows}}, generate);
  if (longest != nowhere) return longest;
  require_ascending(context, indptr, axis, "indptr");
  const std::int64_t position = first_outside(context, indptr, rows + 1);
  throw Error(ErrorKind::argument,
              concatenate(show_entry(context, "indptr", indptr, position == nowhere ? 0 : position),
                          " is outside the range from 0 to ", rows));
}

Number count_below(dsl::Builder& builder, const Line& ascending, const Number& value) {
  auto low = builder.variable(constant(builder, DType::i64, 0));
  auto high = builder.variable(ascending.length());
  builder.while_([&] { return low < high; },
                 [&] {
                   const Number middle = (low + high) >> 1;
                   const Number is_below = index_at(ascending, middle) < value;
                   low = dsl::select(is_below, middle + 1, low);
                   high = dsl::select(is_below, high, middle);
                 });
  return low;
}

std::int64_t slots_needed(Context& context, const Array& index) {
  require_integers(index, "index");
  const auto generate = [](const WalkKernel& kernel) {
    auto largest = kernel.builder().variable(kernel.integer(-1));
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) {
      dsl::atomic_max(largest, as_index(operands[0].value()));
    });
    return Number(largest);
  };
  const Array distinct = index.without_repeats();
  const std::int64_t largest =
      Walk(distinct.extents, {&distinct}).run(context, "largest_index", {}, {}, generate, -1);
  return std::min(largest, nowhere - 2) + 1;
}

Array bounds_of(Context& context, const Array& index, int axis, std::int64_t segments) {
  const Sizes extents = index.extents.with(axis, segments + 1);
  const std::int64_t length = index.extents[axis];
  // On a GPU, one thread would be left with all the gaps.
  if (context.is_gpu() || length == 0 || length / positions_per_search >= segments) {
    Array bounds = context.allocate_uncleared(DType::i64, extents);
    Walk walk(extents, {&bounds, &index}, axis, segments + 1);
    walk.has_inner_loops(context, 8 * bounds.count(), 1);
    walk.run(context, "search_bounds", {}, {}, trace_bounds_by_search);
    return bounds;
  }
  Array bounds = full(context, DType::i64, 0, extents);
  const Array next = index.sliced(axis, 1, length - 1);
  Walk(extents, {&bounds, &index, &next}, axis, length - 1)
      .run(context, "mark_ends", {}, {}, trace_ends);
  Walk gaps(extents, {&bounds, &index}, axis);
  gaps.has_inner_loops(context, bounds.count(), 1);
  gaps.run(context, "fill_gaps", {}, {}, trace_gaps);
  return bounds;
}

Array indptr_of(Context& context, const Array& index, std::optional<std::int64_t> segments) {
  if (segments && (*segments < 0 || *segments == nowhere)) {
    throw Error(ErrorKind::argument, concatenate("dim_size cannot be ", *segments));
  }
  const std::int64_t length = index.extents[0];
  if (!segments) {
    const std::int64_t last =
        length == 0 ? -1 : decode_integer(index.dtype, context.read(index, length - 1));
    if (last >= 0) require_ascending(context, index, 0, "index");
    segments = std::clamp<std::int64_t>(last, -1, nowhere - 2) + 1;
    AxisIndex{index, 0, *segments}.check(context);
  } else {
    AxisIndex{index, 0, *segments}.check(context);
    require_ascending(context, index, 0, "index");
  }
  return bounds_of(context, index, 0, *segments);
}

}  // namespace taichi_lite::ops
