// Whether a view can stand for a value, an array or a field.
#pragma once

#include <string>
#include <vector>

#include "taichi_lite/runtime/array_argument.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/module/view.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::aot {

// Each gives what is wrong with the view as the end of a sentence, or nothing.
std::string value_problem(const View& view, DType dtype, Shape shape, bool written);
std::string array_problem(const View& view, const Parameter& array);
std::string field_problem(const View& view, const FieldView& field, bool written);

// It points into the view.
ArrayArgument argument_of(const View& view);
// The field's extents, then those of its element.
std::vector<std::int64_t> full_shape(const FieldView& field);

}  // namespace taichi_lite::aot
