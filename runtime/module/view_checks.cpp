#include "taichi_lite/runtime/module/view_checks.h"

#include <algorithm>
#include <vector>

namespace taichi_lite::aot {
namespace {

using Extents = std::span<const std::int64_t>;

// Far beyond any address space, and small enough that sums of offsets cannot overflow.
constexpr std::int64_t largest_reach = std::int64_t{1} << 55;

Extents extents_of(const View& view) {
  return std::span(view.extents).first(static_cast<std::size_t>(view.rank));
}

std::string as_tuple(Extents extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += concatenate(text.empty() ? "" : ", ", extent);
  return "(" + text + ")";
}

bool ends_with(const View& view, Shape shape) {
  const Extents last = extents_of(view).last(static_cast<std::size_t>(shape.rank));
  return (shape.rank < 1 || last[0] == shape.rows) && (shape.rank < 2 || last[1] == shape.columns);
}

std::string memory_problem(const View& view, DType dtype, bool written) {
  if (view.dtype != dtype) {
    return concatenate("must have the dtype ", name(dtype), ", not ", name(view.dtype));
  }
  if (view.rank < 0 || view.rank > View::max_rank) {
    return concatenate("cannot have ", view.rank, " axes");
  }
  if (written && view.read_only) return "is read-only, but would be written to";
  if (std::ranges::any_of(extents_of(view), [](std::int64_t extent) { return extent < 0; })) {
    return "has a negative extent: " + as_tuple(extents_of(view));
  }
  if (is_empty(view)) return {};
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < extents_of(view).size(); ++axis) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(view.extents[axis] - 1, view.strides[axis], &reach) ||
        __builtin_mul_overflow(count, view.extents[axis], &count) || reach > largest_reach ||
        reach < -largest_reach) {
      return "is larger than any memory: " + as_tuple(extents_of(view));
    }
  }
  if (view.data == nullptr) return "is a null pointer";
  const auto size = static_cast<std::uintptr_t>(byte_size(dtype));
  if ((reinterpret_cast<std::uintptr_t>(view.data) & (size - 1)) != 0) {
    return concatenate("is not aligned to its ", size, "-byte elements");
  }
  return {};
}

std::string host_problem(const View& view, DType dtype, bool written) {
  return view.on_device ? "must be in the host's memory" : memory_problem(view, dtype, written);
}

bool is_contiguous(const View& view) {
  std::int64_t stride = 1;
  for (std::size_t axis = extents_of(view).size(); axis-- > 0; stride *= view.extents[axis]) {
    if (view.extents[axis] != 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

}  // namespace

bool is_empty(const View& view) { return std::ranges::count(extents_of(view), 0) > 0; }

std::vector<std::int64_t> full_shape(const FieldView& field) {
  std::vector<std::int64_t> shape = field.extents;
  if (field.element.rank > 0) shape.push_back(field.element.rows);
  if (field.element.rank > 1) shape.push_back(field.element.columns);
  return shape;
}

std::string value_problem(const View& view, DType dtype, Shape shape, bool written) {
  if (std::string problem = host_problem(view, dtype, written); !problem.empty()) return problem;
  if (view.rank == shape.rank && ends_with(view, shape)) return {};
  return concatenate("must be one ", describe(dtype, shape), ", but has the shape ",
                     as_tuple(extents_of(view)));
}

std::string array_problem(const View& view, const Parameter& array) {
  std::string problem = memory_problem(view, array.dtype, array.written);
  if (!problem.empty()) return problem;
  if (const int rank = array.rank + array.shape.rank; view.rank != rank) {
    return concatenate("must have rank ", rank, ", but has the shape ", as_tuple(extents_of(view)));
  }
  if (ends_with(view, array.shape)) return {};
  return concatenate("must end in the axes of a ", describe(array.dtype, array.shape),
                     ", but has the shape ", as_tuple(extents_of(view)));
}

std::string field_problem(const View& view, const FieldView& field, bool written) {
  std::string problem = host_problem(view, field.dtype, written);
  if (!problem.empty()) return problem;
  const std::vector<std::int64_t> shape = full_shape(field);
  const std::int64_t scalars = field.element_count() * field.element.count();
  const bool is_flat = view.rank == 1 && view.extents[0] == scalars;
  if (!is_flat && !std::ranges::equal(extents_of(view), shape)) {
    return concatenate("must have the shape ", as_tuple(shape), ", not ",
                       as_tuple(extents_of(view)));
  }
  return is_empty(view) || is_contiguous(view) ? "" : "must be contiguous";
}

}  // namespace taichi_lite::aot
