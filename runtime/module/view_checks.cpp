#include "taichi_lite/runtime/module/view_checks.h"

#include <algorithm>
#include <vector>

namespace taichi_lite::aot {
namespace {

using Extents = std::span<const std::int64_t>;

// Far beyond any address space, and small enough that sums of offsets cannot overflow.
constexpr std::int64_t largest_reach = std::int64_t{1} << 55;

// A rank that is out of range is refused, and must not be followed before that.
Extents extents_of(const View& view) {
  return std::span(view.extents)
      .first(static_cast<std::size_t>(std::clamp(view.rank, 0, View::max_rank)));
}

std::string as_tuple(Extents extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += concatenate(text.empty() ? "" : ", ", extent);
  return "(" + text + ")";
}

bool exceeds_any_memory(const View& view) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < extents_of(view).size(); ++axis) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(view.extents[axis] - 1, view.strides[axis], &reach) ||
        __builtin_mul_overflow(count, view.extents[axis], &count) || reach > largest_reach ||
        reach < -largest_reach) {
      return !argument_of(view).is_empty();
    }
  }
  return false;
}

// Words all the faults but those of the shape.
std::string memory_problem(const View& view, DType dtype, const ArrayFaults& faults) {
  if (faults.dtype) {
    return concatenate("must have the dtype ", name(dtype), ", not ", name(view.dtype));
  }
  if (view.rank < 0 || view.rank > View::max_rank) {
    return concatenate("cannot have ", view.rank, " axes");
  }
  if (faults.read_only) return "is read-only, but would be written to";
  if (faults.negative_extent) return "has a negative extent: " + as_tuple(extents_of(view));
  if (exceeds_any_memory(view)) return "is larger than any memory: " + as_tuple(extents_of(view));
  if (faults.null) return "is a null pointer";
  if (faults.misaligned) {
    return concatenate("is not aligned to its ", byte_size(dtype), "-byte elements");
  }
  return {};
}

std::string host_problem(const View& view, DType dtype, const ArrayFaults& faults) {
  return view.on_device ? "must be in the host's memory" : memory_problem(view, dtype, faults);
}

bool is_contiguous(const View& view) {
  std::int64_t stride = 1;
  for (std::size_t axis = extents_of(view).size(); axis-- > 0; stride *= view.extents[axis]) {
    if (view.extents[axis] != 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

}  // namespace

ArrayArgument argument_of(const View& view) {
  const Extents extents = extents_of(view);
  return {.address = view.data,
          .dtype = view.dtype,
          .extents = extents,
          .strides = std::span(view.strides).first(extents.size()),
          .read_only = view.read_only,
          .on_host = !view.on_device};
}

std::vector<std::int64_t> full_shape(const FieldView& field) {
  std::vector<std::int64_t> shape = field.extents;
  if (field.element.rank > 0) shape.push_back(field.element.rows);
  if (field.element.rank > 1) shape.push_back(field.element.columns);
  return shape;
}

std::string value_problem(const View& view, DType dtype, Shape shape, bool written) {
  // A value is checked as an array of no axes.
  const ArrayFaults faults =
      faults_of(argument_of(view), {.dtype = dtype, .shape = shape, .written = written});
  if (std::string problem = host_problem(view, dtype, faults); !problem.empty()) return problem;
  if (!faults.rank && !faults.element) return {};
  return concatenate("must be one ", describe(dtype, shape), ", but has the shape ",
                     as_tuple(extents_of(view)));
}

std::string array_problem(const View& view, const Parameter& array) {
  const ArrayFaults faults = faults_of(argument_of(view), array);
  std::string problem = memory_problem(view, array.dtype, faults);
  if (!problem.empty()) return problem;
  if (faults.rank) {
    return concatenate("must have rank ", array.rank + array.shape.rank, ", but has the shape ",
                       as_tuple(extents_of(view)));
  }
  if (!faults.element) return {};
  return concatenate("must end in the axes of a ", describe(array.dtype, array.shape),
                     ", but has the shape ", as_tuple(extents_of(view)));
}

std::string field_problem(const View& view, const FieldView& field, bool written) {
  const ArrayArgument array = argument_of(view);
  std::string problem =
      host_problem(view, field.dtype, faults_of(array, {.dtype = field.dtype, .written = written}));
  if (!problem.empty()) return problem;
  const std::vector<std::int64_t> shape = full_shape(field);
  // The domain of a sparse field may be that large.
  std::int64_t bytes = byte_size(field.dtype);
  for (const std::int64_t extent : shape) {
    if (field.is_sparse() && __builtin_mul_overflow(bytes, extent, &bytes)) {
      return concatenate("would need the shape ", as_tuple(shape), ", which no memory can hold");
    }
  }
  const std::int64_t scalars = field.element_count() * field.element.count();
  const bool is_flat = view.rank == 1 && view.extents[0] == scalars;
  if (!is_flat && !std::ranges::equal(extents_of(view), shape)) {
    return concatenate("must have the shape ", as_tuple(shape), ", not ",
                       as_tuple(extents_of(view)));
  }
  return array.is_empty() || is_contiguous(view) ? "" : "must be contiguous";
}

}  // namespace taichi_lite::aot
