// Conversions between the op library's arrays and those of NumPy, fields and ndarrays.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "dlpack.h"
#include "taichi_lite/runtime/field_view.h"

namespace taichi_lite::python {

// The element's axes come last. Nothing if no strides describe the layout.
std::optional<ops::Array> strided_view(const FieldView& view);

// Both share in the ownership of `array.memory`.
py::array make_numpy(const ops::Array& array);
// The last axes of the contiguous array become an element, if they have its shape.
FieldView make_field_view(std::shared_ptr<Device> device, const ops::Array& array, Shape element);

}  // namespace taichi_lite::python
