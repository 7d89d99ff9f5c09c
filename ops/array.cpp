#include "taichi_lite/ops/array.h"

#include <cstdlib>
#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {

void Sizes::push_back(std::int64_t value) {
  if (size_ == capacity) {
    throw Error(ErrorKind::argument, concatenate("an array has at most ", capacity, " axes"));
  }
  values_[size_++] = value;
}

void Sizes::append(std::span<const std::int64_t> values) {
  for (const std::int64_t value : values) push_back(value);
}

Sizes Sizes::with(int axis, std::int64_t value) const {
  Sizes changed = *this;
  changed[axis] = value;
  return changed;
}

std::int64_t product(std::span<const std::int64_t> extents) {
  std::int64_t count = 1;
  bool too_large = false;
  for (const std::int64_t extent : extents) {
    if (extent == 0) return 0;
    too_large |= __builtin_mul_overflow(count, extent, &count);
  }
  if (too_large || count >> 59 != 0) {
    throw Error(ErrorKind::out_of_memory,
                concatenate("an array of shape ", describe(extents), " is too large"));
  }
  return count;
}

std::string describe(std::span<const std::int64_t> sizes) {
  std::string text;
  for (const std::int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return concatenate("(", text, sizes.size() == 1 ? ",)" : ")");
}

Array Array::contiguous(std::byte* address, DType dtype, const Sizes& extents) {
  Array array;  // braces would zero the unused sizes too
  array.address = address;
  array.dtype = dtype;
  array.extents = array.strides = extents;
  std::uint64_t stride = 1;  // may wrap in an array that is empty
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    array.strides[axis] = static_cast<std::int64_t>(stride);
    stride *= extents[axis];
  }
  return array;
}

Array Array::filled(DType dtype, Bits value, const Sizes& extents) {
  Array array{.dtype = dtype, .extents = extents, .constant = value};
  for (int axis = 0; axis < extents.size(); ++axis) array.strides.push_back(0);
  return array;
}

bool Array::is_contiguous() const {
  if (constant) return false;
  if (count() == 0) return true;
  std::int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (extents[axis] != 1 && strides[axis] != stride) return false;
    stride *= extents[axis];
  }
  return true;
}

bool Array::may_repeat() const {
  if (is_contiguous()) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    std::int64_t reach = 0;  // of the axes with steps no longer than this one's
    for (int other = 0; other < rank(); ++other) {
      const std::int64_t step = std::abs(strides[other]);
      if (other != axis && step <= std::abs(strides[axis])) reach += step * (extents[other] - 1);
    }
    if (extents[axis] > 1 && reach >= std::abs(strides[axis])) return true;
  }
  return false;
}

Array::Span Array::span() const {
  Span span{1, 0};
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] == 0) return {};
    const std::int64_t reach = strides[axis] * (extents[axis] - 1);
    span.count += std::abs(reach);
    span.below += std::max<std::int64_t>(-reach, 0);
  }
  return span;
}

bool Array::may_overlap(const Array& other) const {
  if (constant || other.constant) return false;
  const auto bounds = [](const Array& array) {
    const auto [count, below] = array.span();
    const std::int64_t size = byte_size(array.dtype);
    const std::int64_t begin = reinterpret_cast<std::intptr_t>(array.address) - (below * size);
    return std::pair(begin, begin + (count * size));
  };
  const auto [begin, end] = bounds(*this);
  const auto [other_begin, other_end] = bounds(other);
  return std::max(begin, other_begin) < std::min(end, other_end);
}

Array Array::as(DType type) const {
  Array view = *this;
  view.dtype = type;
  return view;
}

Array Array::sliced(int axis, std::int64_t begin, std::int64_t length) const {
  Array view = *this;
  view.address += begin * strides[axis] * byte_size(dtype);
  view.extents[axis] = length;
  return view;
}

Array Array::resized(const Sizes& wanted) const {
  Array view = *this;
  view.extents = wanted;
  for (int axis = 0; axis < rank(); ++axis) {
    if (wanted[axis] > extents[axis]) view.strides[axis] = 0;
  }
  return view;
}

Array Array::spread(int axis, const Sizes& wanted) const {
  Array view = *this;
  view.extents = view.strides = wanted;
  view.extents[axis] = extents[0];
  for (int each = 0; each < wanted.size(); ++each) {
    view.strides[each] = each == axis ? strides[0] : 0;
  }
  return view;
}

Array Array::without_repeats(int kept) const {
  Array view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis != kept && strides[axis] == 0 && extents[axis] > 1) view.extents[axis] = 1;
  }
  return view;
}

std::optional<Array> Array::flattened(int axes) const {
  std::int64_t length = 1;
  std::int64_t stride = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) continue;
    if (length == 1) stride = strides[axis];
    if (strides[axis] != stride * length && count() > 0) return std::nullopt;
    length *= extents[axis];
  }
  Array view{address, dtype, {length}, {stride}, memory, constant};
  view.extents.append(extents.from(axes));
  view.strides.append(strides.from(axes));
  return view;
}

}  // namespace taichi_lite::ops
