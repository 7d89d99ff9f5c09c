#include "tensor_reader.h"

#include <algorithm>
#include <string_view>

namespace taichi_lite::python {
namespace {

// PyTorch raises where a tensor has no such thing, as a sparse one has no address.
py::object or_nothing(PyObject* outcome) {
  if (outcome == nullptr) PyErr_Clear();
  return py::reinterpret_steal<py::object>(outcome);
}

bool read_sizes(const py::object& tuple, ops::Sizes& sizes) {
  if (!tuple || !PyTuple_Check(tuple.ptr()) ||
      PyTuple_GET_SIZE(tuple.ptr()) > ops::Sizes::capacity) {
    return false;
  }
  for (const py::handle size : py::reinterpret_borrow<py::tuple>(tuple)) {
    if (!PyLong_CheckExact(size.ptr())) return false;
    sizes.push_back(PyLong_AsLongLong(size.ptr()));
  }
  return true;
}

}  // namespace

void TensorReader::meet(py::handle object) {
  const std::string_view type_name = Py_TYPE(object.ptr())->tp_name;
  if (type_name != "Tensor" && type_name != "Parameter") return;
  const py::module_ package = py::module_::import("taichi_lite._interop.pytorch");
  if (!package.attr("is_tensor")(object).cast<bool>()) return;
  const py::module_ torch = py::module_::import("torch");
  for (const py::handle pair : package.attr("dtype_codes")(torch)) {
    auto [dtype, code] = pair.cast<std::pair<py::object, int>>();
    dtypes_.emplace_back(std::move(dtype), static_cast<DType>(code));
  }
  const py::object intern = py::module_::import("sys").attr("intern");
  is_cpu_ = intern("is_cpu");
  is_cuda_ = intern("is_cuda");
  get_device_ = intern("get_device");
  requires_grad_ = intern("requires_grad");
  is_neg_ = intern("is_neg");
  dtype_ = intern("dtype");
  data_ptr_ = intern("data_ptr");
  shape_ = intern("shape");
  stride_ = intern("stride");
  current_level_ = intern("_current_level");
  forward_ad_ = torch.attr("autograd").attr("forward_ad");
  mode_tests_.clear();
  for (const py::handle test :
       py::module_::import("taichi_lite._interop.torch_modes").attr("mode_tests")()) {
    mode_tests_.push_back(py::reinterpret_borrow<py::object>(test));
  }
  // The public function spends as long again on deciding that it was given a capsule.
  from_capsule_ = py::getattr(torch.attr("_C"), "_from_dlpack", torch.attr("from_dlpack"));
  increment_version_ = package.attr("version_incrementer")(torch);
  parameter_class_ = torch.attr("nn").attr("Parameter");
  tensor_class_ = torch.attr("Tensor");
  exchange_ = Exchange::of(tensor_class_);
}

bool TensorReader::is_tensor(py::handle object) {
  if (!tensor_class_) meet(object);
  return py::type::handle_of(object).is(tensor_class_);
}

std::optional<ImportedArray> TensorReader::read(py::handle object) {
  if (!is_tensor(object) ||
      or_nothing(PyObject_GetAttr(object.ptr(), requires_grad_.ptr())).ptr() != Py_False) {
    return std::nullopt;
  }
  return read_memory(object);
}

std::optional<ImportedArray> TensorReader::read_ignoring_gradient(py::handle object) {
  if (!is_tensor(object) && !py::type::handle_of(object).is(parameter_class_)) return std::nullopt;
  // Under a transform or a tracer, such a tensor may only stand for its values.
  return is_mode_active() ? std::nullopt : read_memory(object);
}

std::optional<ImportedArray> TensorReader::read_memory(py::handle tensor) const {
  const auto get = [&](const py::str& name) {
    return or_nothing(PyObject_GetAttr(tensor.ptr(), name.ptr()));
  };
  const auto call = [&](const py::str& name) {
    return or_nothing(PyObject_CallMethodNoArgs(tensor.ptr(), name.ptr()));
  };
  if (call(is_neg_).ptr() != Py_False) return std::nullopt;
  if (exchange_) return exchange_->read(tensor);

  std::optional<int> gpu;
  if (get(is_cpu_).ptr() != Py_True) {
    if (get(is_cuda_).ptr() != Py_True) return std::nullopt;
    gpu = tensor.attr(get_device_)().cast<int>();
  }
  const py::object dtype = get(dtype_);
  const auto known =
      std::ranges::find_if(dtypes_, [&](const auto& entry) { return entry.first.is(dtype); });
  const py::object address = call(data_ptr_);
  if (known == dtypes_.end() || !address) return std::nullopt;

  std::optional<ImportedArray> imported;
  ops::Array& array = imported.emplace().array;
  imported->gpu = gpu;
  array.dtype = known->second;
  array.address = static_cast<std::byte*>(PyLong_AsVoidPtr(address.ptr()));
  if (array.address == nullptr ||
      reinterpret_cast<std::uintptr_t>(array.address) % byte_size(array.dtype) != 0 ||
      !read_sizes(get(shape_), array.extents) || !read_sizes(call(stride_), array.strides)) {
    imported.reset();
  }
  return imported;
}

bool TensorReader::is_mode_active() const {
  return PyLong_AsLong(py::getattr(forward_ad_, current_level_).ptr()) >= 0 ||
         std::ranges::any_of(mode_tests_, [](const py::object& test) {
           const py::object outcome = or_nothing(PyObject_CallNoArgs(test.ptr()));
           return !outcome || PyObject_IsTrue(outcome.ptr()) != 0;
         });
}

void TensorReader::note_write(py::handle object) {
  if (is_tensor(object)) {
    increment_version_(object);
  } else {
    py::module_::import("taichi_lite._interop.pytorch").attr("note_write")(object);
  }
}

py::object TensorReader::wrap(const ops::Array& array, std::optional<int> gpu) const {
  if (exchange_) return exchange_->wrap(array, gpu);
  return from_capsule_(make_capsule(array, gpu, false));
}

}  // namespace taichi_lite::python
