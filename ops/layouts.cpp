#include "taichi_lite/ops/layouts.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

// Two arrays with the same extents, whose elements correspond.
struct Pair {
  Array target;
  Array source;
};

bool has_blocks(const FieldView& view) {
  return std::ranges::any_of(view.components, [&](const FieldView::Component& component) {
    for (int axis = 0; axis < std::ssize(view.extents); ++axis) {
      if (!component.placement.uniform_stride(axis)) return true;
    }
    return false;
  });
}

std::byte* first_address(const FieldView::Component& component) {
  return component.memory->address() + component.placement.offset;
}

bool may_overlap(const FieldView& left, const FieldView& right) {
  const auto end = [](const FieldView& view, const FieldView::Component& component) {
    return component.memory->address() + component.placement.last_offset() + byte_size(view.dtype);
  };
  return std::ranges::any_of(left.components, [&](const FieldView::Component& one) {
    return std::ranges::any_of(right.components, [&](const FieldView::Component& other) {
      return first_address(one) < end(right, other) && first_address(other) < end(left, one);
    });
  });
}

// One pair for all the components if they are evenly spaced in both views, and otherwise one for
// each. At most one view has blocks. Neighbouring threads write neighbouring scalars.
std::vector<Pair> pairs_of(const FieldView& target, const FieldView& source) {
  const std::optional<std::int64_t> target_spacing = component_spacing(target.components, 0);
  const std::optional<std::int64_t> source_spacing = component_spacing(source.components, 0);
  const bool at_once = target_spacing && source_spacing;
  const bool follows_source = has_blocks(source);
  std::vector<Pair> pairs;
  for (std::size_t k = 0; k < (at_once ? 1 : target.components.size()); ++k) {
    const FieldView::Component& to = target.components[k];
    const FieldView::Component& from = source.components[k];
    std::vector<std::int64_t> strides;
    strides.reserve(target.extents.size());
    for (int axis = 0; axis < std::ssize(target.extents); ++axis) {
      strides.push_back((follows_source ? to : from).placement.uniform_stride(axis).value_or(0));
    }
    std::vector<StridedCopy::Loop> loops =
        (follows_source ? from : to).placement.merged().loops_from(strides);
    if (follows_source) {
      for (StridedCopy::Loop& loop : loops) std::swap(loop.target_stride, loop.source_stride);
    }
    if (at_once && target.components.size() > 1) {
      loops.push_back({target.element.count(), *target_spacing, *source_spacing});
    }
    std::ranges::stable_sort(loops, std::greater{}, [](const StridedCopy::Loop& loop) {
      return std::abs(loop.target_stride);
    });
    Pair pair{{first_address(to), target.dtype}, {first_address(from), source.dtype}};
    for (const StridedCopy::Loop& loop : loops) {
      pair.target.extents.push_back(loop.extent);
      pair.target.strides.push_back(loop.target_stride / byte_size(target.dtype));
      pair.source.strides.push_back(loop.source_stride / byte_size(source.dtype));
    }
    pair.source.extents = pair.target.extents;
    pairs.push_back(pair);
  }
  return pairs;
}

// As integers, so that a NaN keeps its bits.
void move_bits(Context& context, const Array& target, const Array& source) {
  const int size = byte_size(target.dtype);
  if (!source.constant && target.is_contiguous() && source.is_contiguous()) {
    context.device().copy_within(target.address, source.address, target.count() * size);
  } else {
    const DType word = unsigned_integer(8 * size);
    convert(context, target.as(word), source.as(word));
  }
}

// An integer type holds the numbers below 2^bits, from -2^bits on if it is signed and else from 0.
struct Range {
  bool is_signed = true;
  int bits = 0;
};

Range range_of(DType integer) {
  return {is_signed_integer(integer), bit_width(integer) - (is_signed_integer(integer) ? 1 : 0)};
}

// Whether the value, less any fraction, is in the range of `dtype`. Nothing if every value is. A
// float that is too large for another float becomes an infinity, but an integer may not.
std::optional<Number> fits(dsl::Builder& builder, const Number& value, DType dtype) {
  const DType given = value.dtype();
  if (dtype == DType::u1 || given == DType::u1) return std::nullopt;
  const auto between = [&](double low, double high) {
    const Number wide = dsl::cast(value, DType::f64);
    return (wide > constant(builder, DType::f64, encode_float(DType::f64, low))) &
           (wide < constant(builder, DType::f64, encode_float(DType::f64, high)));
  };
  if (is_float(dtype)) {
    constexpr double half_overflow = 65520;
    if (dtype != DType::f16 || is_float(given) || bit_width(given) == 8) return std::nullopt;
    return between(-half_overflow, half_overflow);
  }
  const Range range = range_of(dtype);
  if (is_float(given)) {
    const double limit = std::ldexp(1.0, range.bits);
    // Below -2^63, the next double is more than 1 away.
    const double low = std::min(-limit - 1, std::nextafter(-limit, -2 * limit));
    return between(range.is_signed ? low : -1, limit);
  }
  const Range own = range_of(given);
  if (own.bits <= range.bits && (range.is_signed || !own.is_signed)) return std::nullopt;
  const Number result = dsl::cast(value, dtype);
  return (dsl::cast(result, given) == value) & ((result < 0) == (value < 0));
}

bool convert_pair(Context& context, const Pair& pair) {
  const auto generate = [](const WalkKernel& kernel) {
    dsl::Builder& builder = kernel.builder();
    auto misfits = builder.variable(kernel.integer(0));
    bool is_checked = false;
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) {
      const Line& result = operands[0];
      const Number value = operands[1].value();
      result.place() = result.dtype() == DType::u1 ? value != 0 : dsl::cast(value, result.dtype());
      if (const std::optional<Number> is_right = fits(builder, value, result.dtype())) {
        is_checked = true;
        builder.if_(!*is_right, [&] { dsl::atomic_max(misfits, kernel.integer(1)); });
      }
    });
    return is_checked ? std::optional<Number>(misfits) : std::nullopt;
  };
  return Walk(pair.target.extents, {&pair.target, &pair.source})
             .run(context, "convert_checked", {}, {}, generate) == 0;
}

void expect_dense_pair(const FieldView& target, const FieldView& source) {
  expect(!target.is_sparse() && !target.packed && !source.is_sparse() && !source.packed &&
             target.element == source.element && target.extents == source.extents,
         "a copy by a walk is between dense views of one shape");
}

}  // namespace

void fill(Context& context, const FieldView& target, std::span<const Bits> value) {
  expect(value.size() == target.components.size(), "a fill is given a word for each component");
  if (target.element_count() == 0) return;
  if (target.is_contiguous()) return target.fill(value);
  // The source repeats one element, which needs memory only if its scalars differ.
  const bool is_uniform = std::ranges::adjacent_find(value, std::not_equal_to{}) == value.end();
  FieldView repeated = target;
  if (!is_uniform) {
    const FieldView element = FieldView::allocate(target.device, target.dtype, target.element, {});
    element.fill(value);
    repeated.components = element.components;
  }
  for (FieldView::Component& component : repeated.components) component.placement.levels.clear();
  expect_dense_pair(target, repeated);
  for (const auto& [to, from] : pairs_of(target, repeated)) {
    move_bits(context, to, is_uniform ? Array::filled(to.dtype, value[0], to.extents) : from);
  }
}

bool copy(Context& context, const FieldView& target, const FieldView& source) {
  expect_dense_pair(target, source);
  expect(target.dtype == source.dtype, "a copy is between views of one type");
  if (target.element_count() == 0) return true;
  if (may_overlap(target, source) || (has_blocks(target) && has_blocks(source))) return false;
  for (const auto& [to, from] : pairs_of(target, source)) move_bits(context, to, from);
  return true;
}

bool convert_checked(Context& context, const FieldView& target, const FieldView& source) {
  expect_dense_pair(target, source);
  expect(!has_blocks(target), "a conversion is into an array");
  return target.element_count() == 0 ||
         std::ranges::all_of(pairs_of(target, source),
                             [&](const Pair& pair) { return convert_pair(context, pair); });
}

}  // namespace taichi_lite::ops
