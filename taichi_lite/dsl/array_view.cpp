#include "taichi_lite/dsl/array_view.h"

#include <utility>

namespace taichi_lite::dsl::detail {

ArrayView dense_view(const void* data, Form element, Order order,
                     std::vector<std::int64_t> extents) {
  ArrayView view{data, element.dtype, std::move(extents)};
  const Shape shape = element.shape;
  if (shape.rank > 0) view.extents.push_back(shape.rows);
  if (shape.rank < 2) return view;
  view.extents.push_back(shape.columns);
  if (order == Order::row_major) return view;

  const std::size_t rank = view.extents.size() - 2;
  view.strides.resize(rank + 2);
  view.strides[rank] = 1;
  view.strides[rank + 1] = shape.rows;
  std::int64_t stride = shape.count();
  for (std::size_t axis = rank; axis-- > 0; stride *= view.extents[axis]) {
    view.strides[axis] = stride;
  }
  return view;
}

}  // namespace taichi_lite::dsl::detail
