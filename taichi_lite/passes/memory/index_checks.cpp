#include "taichi_lite/passes/memory/index_checks.h"

namespace taichi_lite::passes {

using namespace ir;

Value extent_of(GraphBuilder& b, const Kernel& kernel, const Buffer& buffer, int axis,
                Variant variant) {
  if (buffer.kind == Buffer::Kind::array && axis == buffer.rank - 1) {
    if (const int length = variant.short_row(buffer.parameter))
      return b.integer(DType::i64, length);
  }
  return buffer.kind == Buffer::Kind::array
             ? b.argument(DType::i64, kernel.parameter(buffer.parameter).extent_slot(axis))
             : b.integer(DType::i64, buffer.extents[static_cast<std::size_t>(axis)]);
}

Value are_valid_indices(GraphBuilder& b, const Kernel& kernel, const Buffer& buffer,
                        std::span<const Value> indices) {
  Value all_inside = b.boolean(true);
  for (int axis = 0; axis < buffer.rank; ++axis) {
    const auto k = static_cast<std::size_t>(axis);
    const std::int64_t origin = buffer.kind == Buffer::Kind::array ? 0 : buffer.origin[k];
    const Value distance =
        b.binary(Op::sub, b.cast(indices[k], DType::i64), b.integer(DType::i64, origin));
    const Value inside = b.binary(Op::less, b.cast(distance, DType::u64),
                                  b.cast(extent_of(b, kernel, buffer, axis), DType::u64));
    all_inside = b.binary(Op::bit_and, all_inside, inside);
  }
  return all_inside;
}

}  // namespace taichi_lite::passes
