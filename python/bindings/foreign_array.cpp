#include "foreign_array.h"

#include <utility>

#include "interchange.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {

void ForeignArray::read_imported(py::object imported) {
  object_ = imported_ = std::move(imported);
  if (py::isinstance<py::array>(object_)) {
    form_ = Form::numpy;
    read_numpy();
  } else if (PyCapsule_CheckExact(object_.ptr())) {
    form_ = Form::capsule;
    array_ = read_capsule(object_);
  } else if (py::isinstance<FieldView>(object_)) {
    form_ = Form::view;
    array_ = {strided_view(object_.cast<const FieldView&>()).value()};
  } else {
    form_ = Form::other;
  }
}

const ImportedArray& ForeignArray::for_op() {
  if (array_) return *array_;
  ImportedArray& imported = array_.emplace();
  imported.read_only = argument_.read_only;
  ops::Array& array = imported.array;
  array.address = static_cast<std::byte*>(const_cast<void*>(argument_.address));
  array.dtype = argument_.dtype;
  array.extents.append(argument_.extents);
  argument_.for_each_stride([&](std::int64_t stride) { array.strides.push_back(stride); });
  if (!argument_.is_aligned()) throw Error(ErrorKind::argument, misaligned_problem);
  return imported;
}

}  // namespace taichi_lite::python
