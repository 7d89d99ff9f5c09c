#include "taichi_lite/dsl/domain.h"

#include "taichi_lite/dsl/trace.h"
#include "taichi_lite/dsl/tree_storage.h"

namespace taichi_lite::dsl::detail {
namespace {

std::vector<Axis> box_of(DType index, std::span<const std::int64_t> origin,
                         std::span<const std::int64_t> extents) {
  std::vector<Axis> box;
  box.reserve(extents.size());
  const auto bound = [&](std::int64_t value) { return term_of(Constant(value).to(index, {})); };
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    box.push_back({bound(origin[axis]), bound(origin[axis] + extents[axis]), term_of(1)});
  }
  return box;
}

}  // namespace

Axis axis_up_to(const Term& end) { return {term_of(0), end, term_of(1)}; }

Axes axes_of(const BufferHandle& buffer, Where where) {
  Axes axes{.first_fastest = buffer.type.order == Order::column_major, .buffer = buffer.number};
  Trace& trace = buffer.trace->at(where);
  if (trace.tracer().kernel().buffer(buffer.number).kind == ir::Buffer::Kind::shared)
    axes.buffer = {};
  if (const ir::Buffer& field = trace.tracer().kernel().buffer(buffer.number);
      field.kind == ir::Buffer::Kind::field) {
    axes.list = box_of(buffer.type.index, field.origin, field.extents);
    axes.only_active = field.is_sparse();
    // As values of the buffer's kernel, the bounds are refused by any other.
    for (Axis& axis : axes.list) axis.end = trace.wrap(trace.read(axis.end));
    return axes;
  }
  for (int axis = 0; axis < buffer.type.rank; ++axis) {
    axes.list.push_back(axis_up_to(buffer.extent(axis, where)));
  }
  return axes;
}

Axes axes_of(const FieldHandle& field) {
  return {.list = box_of(field.node.tree->index(), field.placed.origin, field.node.extents),
          .field = field,
          .only_active = field.node.is_sparse};
}

Axes axes_of(const NodeHandle& node) {
  const std::vector<std::int64_t> origin(node.extents.size());
  return {.list = box_of(node.tree->index(), origin, node.extents),
          .node = node,
          .only_active = node.is_sparse};
}

const Axis& plain_axis(const Axes& axes) {
  if (axes.only_active) {
    throw Error(ErrorKind::type,
                "a sparse field or node cannot be an axis of a grid; nest a serial_for in a loop "
                "over it");
  }
  return axes.list.front();
}

}  // namespace taichi_lite::dsl::detail
