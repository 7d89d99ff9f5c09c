// Fills and copies of dense fields in any layout, by kernels on the context's device. Each level of
// a layout becomes an axis of a walk, so a few kernels serve all fields.
#pragma once

#include <span>

#include "taichi_lite/ops/context.h"
#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::ops {

// `value` has one word for each component.
void fill(Context& context, const FieldView& target, std::span<const Bits> value);

// Between views of one dtype and shape. It gives false, and does nothing, if they need an array
// between them: they may overlap, or both lie in blocks.
bool copy(Context& context, const FieldView& target, const FieldView& source);

// Converts as `from_numpy` does, into a view with no blocks that overlaps nothing. It gives false
// if a value may be out of the target's range, and waits for the device if that can happen.
bool convert_checked(Context& context, const FieldView& target, const FieldView& source);

}  // namespace taichi_lite::ops
