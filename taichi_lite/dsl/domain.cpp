#include "taichi_lite/dsl/domain.h"

namespace taichi_lite::dsl::detail {

Axis axis_up_to(const Term& end) { return {term_of(0), end, term_of(1)}; }

Axes axes_of(const BufferHandle& buffer, Where where) {
  Axes axes{.first_fastest = buffer.type.order == Order::column_major, .buffer = buffer.number};
  for (int axis = 0; axis < buffer.type.rank; ++axis) {
    axes.list.push_back(axis_up_to(buffer.extent(axis, where)));
  }
  return axes;
}

}  // namespace taichi_lite::dsl::detail
