// The one way from a Python object to an array's memory, for the arguments of kernels and of ops.
#pragma once

#include <pybind11/numpy.h>

#include <cstdint>
#include <optional>
#include <string>

#include "numbers.h"
#include "taichi_lite/runtime/array_argument.h"
#include "tensor_reader.h"

namespace taichi_lite::python {

// It is valid while the object that it was read from lives.
class ForeignArray {
 public:
  enum class Form : std::uint8_t {
    numpy,
    tensor,                // one that TensorReader accepts
    tensor_with_gradient,  // likewise, but autograd may be following it
    capsule,               // of DLPack
    view,                  // a FieldView that strides describe
    other,                 // no array
  };
  // Why a NumPy array cannot be used. The caller words the error.
  enum class Fault : std::uint8_t { none, dtype, byte_order, masked };

  // A NumPy array or an ordinary tensor is read with no Python code. For anything else it calls
  // `import_in_python()`, and reads the NumPy array, capsule or FieldView which that gives. Throws
  // as `read_capsule` does.
  ForeignArray(TensorReader& tensors, py::handle object, const auto& import_in_python)
      : object_(object),
        form_(py::isinstance<py::array>(object) ? Form::numpy : Form::tensor),
        array_(form_ == Form::tensor ? tensors.read(object) : std::nullopt) {
    if (form_ == Form::numpy) {
      read_numpy();
    } else if (!array_) {
      form_ = Form::tensor_with_gradient;
      array_ = tensors.read_ignoring_gradient(object);
      if (!array_) read_imported(import_in_python());
    }
  }
  ForeignArray(const ForeignArray&) = delete;
  ForeignArray& operator=(const ForeignArray&) = delete;
  ~ForeignArray() = default;

  [[nodiscard]] Form form() const { return form_; }
  [[nodiscard]] Fault fault() const { return fault_; }
  // What was read: the object itself, or what Python gave for it.
  [[nodiscard]] py::handle object() const { return object_; }
  // Null unless it is another library's array on a GPU.
  [[nodiscard]] const ImportedArray* on_gpu() const {
    return array_ && array_->gpu ? &*array_ : nullptr;
  }
  // For Fault::dtype and Fault::byte_order.
  [[nodiscard]] std::string dtype_name() const { return py::str(numpy().dtype()); }

  // The two forms in which it is passed on. It is an array, and has no fault.

  // It may be misaligned.
  const ArrayArgument& for_kernel() {
    if (form_ == Form::numpy) return argument_;
    const ops::Array& array = array_->array;
    return argument_ = {.address = array.address,
                        .dtype = array.dtype,
                        .extents = array.extents,
                        .strides = array.strides,
                        .read_only = array_->read_only,
                        .on_host = !array_->gpu && form_ != Form::view};
  }
  // Throws as `read_capsule` does. A view names no GPU, since it lies on the runtime's own device.
  const ImportedArray& for_op();

 private:
  [[nodiscard]] py::array numpy() const { return py::reinterpret_borrow<py::array>(object_); }
  void read_numpy();
  void read_imported(py::object imported);

  py::handle object_;
  py::object imported_;
  Form form_;
  Fault fault_ = Fault::none;
  // NumPy's own extents and strides serve a kernel as they are, so only an op copies them.
  ArrayArgument argument_;
  std::optional<ImportedArray> array_;
};

// It is inline because every launch with a NumPy array runs it.
inline void ForeignArray::read_numpy() {
  const py::array array = numpy();
  const py::dtype numpy_type = array.dtype();
  const std::optional<DType> dtype = scalar_type_of(numpy_type);
  if (!dtype) {
    fault_ = Fault::dtype;
  } else if (is_byte_swapped(numpy_type)) {
    fault_ = Fault::byte_order;
  } else if (has_masked_elements(array)) {
    fault_ = Fault::masked;
  } else {
    const auto rank = static_cast<std::size_t>(array.ndim());
    argument_ = {.address = array.data(),
                 .dtype = *dtype,
                 .extents = {array.shape(), rank},
                 .strides = {array.strides(), rank},
                 .strides_in_bytes = true,
                 .read_only = !array.writeable()};
  }
}

}  // namespace taichi_lite::python
