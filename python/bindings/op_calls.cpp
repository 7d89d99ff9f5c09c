#include "op_calls.h"

#include <unistd.h>

#include "interchange.h"
#include "numbers.h"

namespace taichi_lite::python {
namespace {

using ops::Array;
using Form = ForeignArray::Form;

Array read_number(py::handle number, std::optional<DType> dtype) {
  if (!dtype || !(PyLong_Check(number.ptr()) || PyFloat_Check(number.ptr()))) {
    throw Error(
        ErrorKind::type,
        "must be a NumPy array, a ti.ndarray, a field or a DLPack array, not " + type_name(number));
  }
  const std::optional<Bits> bits = to_bits(number, *dtype, Fractions::truncate);
  if (!bits || (is_integer(*dtype) && !to_number(*bits, *dtype).equal(number))) {
    throw Error(ErrorKind::type, concatenate("is ", std::string(py::repr(number)),
                                             ", which is no value of ", name(*dtype)));
  }
  return Array::filled(*dtype, *bits);
}

// As for any kernel, compiling under the GIL keeps a fork from inheriting the compiler's locks.
void compile_with_gil(const std::function<void()>& compile) {
  // An exiting interpreter leaves a daemon thread asleep, as it would in Python code.
  while (!call_with_gil(compile)) pause();
}

}  // namespace

Library::Library(const Runtime& runtime, std::optional<int> ordinal)
    : device(runtime.device),
      gpu(ordinal),
      context(runtime.device, runtime.compiler, compile_with_gil),
      native_operand(py::module_::import("taichi_lite._ops.operands").attr("native_operand")) {}

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

void raise(const Error& error, const std::string& subject) {
  const std::string message = subject + error.what();
  if (error.kind() == ErrorKind::index) throw py::index_error(message);
  if (error.kind() == ErrorKind::type) throw py::type_error(message);
  if (error.kind() == ErrorKind::argument) throw py::value_error(message);
  throw Error(error.kind(), message);
}

std::int64_t integer_from(py::handle number, std::string_view what) {
  if (PyIndex_Check(number.ptr()) == 0) {
    throw py::type_error(concatenate(what, " must be an integer, not ", type_name(number)));
  }
  const std::int64_t value = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

Operand::Operand(Library& library, py::handle object, std::string_view what,
                 std::optional<DType> number_type) try
    : object_(object),
      foreign_(library.tensors, object, [&] { return library.native_operand(object, what); }) {
  if (foreign_.form() == Form::other) {
    array_ = &number_.emplace(read_number(foreign_.object(), number_type));
    gpu_ = library.gpu;
    return;
  }
  if (foreign_.fault() == ForeignArray::Fault::masked) {
    throw Error(ErrorKind::argument, masked_problem);
  }
  if (foreign_.fault() != ForeignArray::Fault::none) {
    throw Error(ErrorKind::type,
                "has the dtype " + foreign_.dtype_name() + ", which is not supported");
  }
  const ImportedArray& imported = foreign_.for_op();
  array_ = &imported.array;
  read_only_ = imported.read_only;
  gpu_ = foreign_.form() == Form::view ? library.gpu : imported.gpu;
  if (gpu_ && gpu_ != library.gpu) {
    throw Error(ErrorKind::argument,
                concatenate("is on GPU ", *gpu_, ", which is not the device of ti.init()"));
  }
} catch (const Error& error) {
  raise(error, concatenate(what, " "));
}

void Operand::add_stream_to(ForeignStreams& streams, Library& library) const {
  if (const ImportedArray* array = foreign_.on_gpu()) streams.add(library.streams, object_, *array);
}

void Operand::bring_beside(Library& library, Array& result) const {
  if (!is_staged(library)) return;
  auto memory = library.host_memory.allocate(result.count() * byte_size(result.dtype));
  Array host = Array::contiguous(memory->address(), result.dtype, result.extents);
  host.memory = std::move(memory);
  library.context.download(result, host);
  result = host;
}

py::object Operand::present(const Library& library, const Array& result) const {
  const Form form = foreign_.form();
  if (form == Form::numpy) return make_numpy(result);
  if (form == Form::tensor || form == Form::tensor_with_gradient) {
    return library.tensors.wrap(result, gpu_);
  }
  if (form == Form::capsule) return make_capsule(result, gpu_, false);
  const Shape element = foreign_.object().cast<const FieldView&>().element;
  return py::cast(make_field_view(library.device, result, element));
}

}  // namespace taichi_lite::python
