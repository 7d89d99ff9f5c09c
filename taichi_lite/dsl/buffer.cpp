#include "taichi_lite/dsl/buffer.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/dsl/trace.h"

// A column-major buffer is declared to the frontend as its transpose, which is C-contiguous.
namespace taichi_lite::dsl::detail {

Term BufferHandle::extent(int axis, Where where) const {
  trace->at(where);
  if (axis < 0 || axis >= type.rank) {
    throw Error(ErrorKind::index, concatenate("a ", type.rank, "-D buffer has no axis ", axis));
  }
  if (const ir::Buffer& field = trace->tracer().kernel().buffer(number);
      field.kind != ir::Buffer::Kind::array) {
    return trace->wrap(
        Tensor::of(trace->tracer().builder().integer(type.index, field.extents[axis])));
  }
  const int stored = type.order == Order::column_major ? type.rank - 1 - axis : axis;
  return trace->wrap(Tensor::of(trace->tracer().array_extent(number, stored)));
}

Term BufferHandle::element(std::span<const Term> indices, Where where) const {
  trace->at(where);
  std::vector<Tensor> values;
  for (const Term& index : indices) values.push_back(trace->read(index));
  frontend::Place place = frontend::element(trace->tracer(), number, values);
  if (type.order == Order::column_major) {
    std::ranges::reverse(place.indices);
    const Shape shape = type.element;
    const ir::Values stored = place.components;
    for (int k = 0; k < shape.count(); ++k) {
      place.components[k] = stored[(k % shape.columns * shape.rows) + (k / shape.columns)];
    }
    place.shape = shape;
  }
  return trace->wrap(std::move(place));
}

}  // namespace taichi_lite::dsl::detail
