// The op library. Python's `native_operand` turns an unusual array into a NumPy array, a DLPack
// capsule or a strided FieldView. Results take the form and the place of the first one.

#include "taichi_lite/ops/ops.h"

#include <pybind11/stl.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "foreign_array.h"
#include "foreign_streams.h"
#include "gil.h"
#include "interchange.h"
#include "numbers.h"
#include "op_library.h"
#include "runtime.h"
#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

using ops::Array;
using ops::Reduced;

struct Library {
  // As for any kernel, compiling under the GIL keeps a fork from inheriting the compiler's locks.
  Library(const Runtime& runtime, std::optional<int> ordinal)
      : device(runtime.device),
        gpu(ordinal),
        context(runtime.device, runtime.compiler, [](const std::function<void()>& compile) {
          // An exiting interpreter leaves a daemon thread asleep, as it would in Python code.
          while (!call_with_gil(compile)) pause();
        }) {}

  std::shared_ptr<Device> device;
  std::optional<int> gpu;
  ops::Context context;
  cpu::Allocator host_memory;
  TensorReader tensors;
  StreamFinder streams;
  py::object native_operand =
      py::module_::import("taichi_lite._ops.operands").attr("native_operand");
};

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

// The ops raise Python's own exceptions, as NumPy and PyTorch do.
[[noreturn]] void raise(const Error& error, const std::string& subject = {}) {
  const std::string message = subject + error.what();
  if (error.kind() == ErrorKind::index) throw py::index_error(message);
  if (error.kind() == ErrorKind::type) throw py::type_error(message);
  if (error.kind() == ErrorKind::argument) throw py::value_error(message);
  throw Error(error.kind(), message);
}

ops::Reduce reduce_from(py::handle reduce) {
  if (reduce.is_none()) return ops::Reduce::none;
  if (!py::isinstance<py::str>(reduce)) {
    throw py::type_error("reduce must be a string such as 'add', not " + type_name(reduce));
  }
  try {
    return ops::reduce_named(std::string(py::str(reduce)));
  } catch (const Error& error) {
    raise(error);
  }
}

std::int64_t integer_from(py::handle number, std::string_view what) {
  if (PyIndex_Check(number.ptr()) == 0) {
    throw py::type_error(concatenate(what, " must be an integer, not ", type_name(number)));
  }
  const std::int64_t value = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

using Form = ForeignArray::Form;

// One array argument, or a number in its place.
class Operand {
 public:
  Operand(Library& library, py::handle object, std::string_view what,
          std::optional<DType> number_type = {}) try
      : object_(object), foreign_(library.tensors, object, ForeignArray::Gradients::to_python, [&] {
          return library.native_operand(object, what);
        }) {
    if (form() == Form::other) {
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
    gpu_ = form() == Form::view ? library.gpu : imported.gpu;
    if (gpu_ && gpu_ != library.gpu) {
      throw Error(ErrorKind::argument,
                  concatenate("is on GPU ", *gpu_, ", which is not the device of ti.init()"));
    }
  } catch (const Error& error) {
    raise(error, concatenate(what, " "));
  }

  [[nodiscard]] Form form() const { return foreign_.form(); }
  [[nodiscard]] const Array& array() const { return *array_; }
  [[nodiscard]] std::optional<int> gpu() const { return gpu_; }
  [[nodiscard]] bool is_read_only() const { return read_only_; }
  [[nodiscard]] Shape element() const {
    return form() == Form::view ? foreign_.object().cast<const FieldView&>().element : Shape{};
  }

  void add_stream_to(ForeignStreams& streams, Library& library) const {
    if (const ImportedArray* array = foreign_.on_gpu())
      streams.add(library.streams, object_, *array);
  }

  [[nodiscard]] bool is_staged(const Library& library) const { return library.gpu && !gpu_; }
  [[nodiscard]] Array on_device(const Library& library) const {
    return is_staged(library) ? library.context.upload(array()) : array();
  }

 private:
  static Array read_number(py::handle number, std::optional<DType> dtype) {
    if (!dtype || !(PyLong_Check(number.ptr()) || PyFloat_Check(number.ptr()))) {
      throw Error(ErrorKind::type,
                  "must be a NumPy array, a ti.ndarray, a field or a DLPack array, not " +
                      type_name(number));
    }
    const std::optional<Bits> bits = to_bits(number, *dtype, Fractions::truncate);
    if (!bits || (is_integer(*dtype) && !to_number(*bits, *dtype).equal(number))) {
      throw Error(ErrorKind::type, concatenate("is ", std::string(py::repr(number)),
                                               ", which is no value of ", name(*dtype)));
    }
    return Array::filled(*dtype, *bits);
  }

  py::handle object_;
  ForeignArray foreign_;
  std::optional<Array> number_;
  const Array* array_ = nullptr;  // in one of the two above
  std::optional<int> gpu_;
  bool read_only_ = false;
};

Array to_host(Library& library, const Array& array) {
  auto memory = library.host_memory.allocate(array.count() * byte_size(array.dtype));
  Array host = Array::contiguous(memory->address(), array.dtype, array.extents);
  host.memory = std::move(memory);
  library.context.download(array, host);
  return host;
}

py::object present(const Library& library, const Operand& first, const Array& array) {
  if (first.form() == Form::numpy) return make_numpy(array);
  if (first.form() == Form::tensor) return library.tensors.wrap(array, first.gpu());
  if (first.form() == Form::capsule) return make_capsule(array, first.gpu(), false);
  return py::cast(make_field_view(library.device, array, first.element()));
}

// Runs `work` without the GIL. It gives a result or none, and perhaps an arg beside that.
template <typename Work>
py::object call(Library& library, std::initializer_list<const Operand*> operands,
                const Work& work) {
  const Operand& first = **operands.begin();
  std::optional<Reduced> result;
  ForeignStreams streams;
  for (const Operand* operand : operands) operand->add_stream_to(streams, library);
  try {
    const GilReleased released;
    streams.run(*library.device, [&] { result = work(); });
    if (result && first.is_staged(library)) {
      result->values = to_host(library, result->values);
      if (result->arg) result->arg = to_host(library, *result->arg);
    }
  } catch (const Error& error) {
    raise(error);
  }
  if (!result) return py::none();
  py::object values = present(library, first, result->values);
  if (!result->arg) return values;
  return py::make_tuple(values, present(library, first, *result->arg));
}

// In place, it gives the arg or None.
py::object scatter(Library& library, py::handle input, py::handle dim, py::handle index,
                   py::handle src, py::handle reduce, bool include_self, bool return_arg,
                   bool deterministic, bool in_place) {
  const Operand target(library, input, "input");
  const Operand positions(library, index, "index");
  const Operand source(library, src, "src", target.array().dtype);
  const std::int64_t axis = integer_from(dim, "dim");
  const ops::ScatterOptions options{reduce_from(reduce), include_self, return_arg, deterministic};
  if (in_place && target.is_read_only()) throw py::value_error("input is read-only");
  return call(library, {&target, &positions, &source}, [&]() -> std::optional<Reduced> {
    if (!in_place) {
      return ops::scatter(library.context, target.on_device(library), axis,
                          positions.on_device(library), source.on_device(library), options);
    }
    ops::require_changeable(target.array());
    const Array changed = target.on_device(library);
    const std::optional<Array> arg =
        ops::scatter_(library.context, changed, axis, positions.on_device(library),
                      source.on_device(library), options);
    if (target.is_staged(library)) library.context.download(changed, target.array());
    return arg ? std::optional(Reduced{*arg}) : std::nullopt;
  });
}

py::object scatter_nd(Library& library, py::handle data, py::handle indices, py::handle updates,
                      py::handle reduce, bool deterministic) {
  const Operand target(library, data, "data");
  const Operand tuples(library, indices, "indices");
  const Operand source(library, updates, "updates");
  const ops::Reduce reduction = reduce_from(reduce);
  return call(library, {&target, &tuples, &source}, [&] {
    return Reduced{ops::scatter_nd(library.context, target.on_device(library),
                                   tuples.on_device(library), source.on_device(library), reduction,
                                   deterministic)};
  });
}

// For the ops that take values and one array of positions.
template <typename Op>
py::object call_on_pair(Library& library, py::handle values, std::string_view values_name,
                        py::handle positions, std::string_view positions_name, const Op& op) {
  const Operand first(library, values, values_name);
  const Operand second(library, positions, positions_name);
  return call(library, {&first, &second}, [&] {
    return Reduced{op(library.context, first.on_device(library), second.on_device(library))};
  });
}

py::object gather(Library& library, py::handle input, py::handle dim, py::handle index) {
  const std::int64_t axis = integer_from(dim, "dim");
  return call_on_pair(library, input, "input", index, "index",
                      [&](ops::Context& context, const Array& values, const Array& positions) {
                        return ops::gather(context, values, axis, positions);
                      });
}

py::object segment_csr(Library& library, py::handle src, py::handle indptr, py::handle reduce,
                       bool return_arg) {
  const ops::Reduce reduction = reduce_from(reduce);
  return call_on_pair(library, src, "src", indptr, "indptr",
                      [&](ops::Context& context, const Array& values, const Array& bounds) {
                        return ops::segment_csr(context, values, bounds, reduction, return_arg);
                      });
}

py::object segment_coo(Library& library, py::handle src, py::handle index, py::handle dim_size,
                       py::handle reduce, bool return_arg) {
  const ops::Reduce reduction = reduce_from(reduce);
  std::optional<std::int64_t> segments;
  if (!dim_size.is_none()) segments = integer_from(dim_size, "dim_size");
  return call_on_pair(library, src, "src", index, "index",
                      [&](ops::Context& context, const Array& values, const Array& positions) {
                        return ops::segment_coo(context, values, positions, segments, reduction,
                                                return_arg);
                      });
}

}  // namespace

void bind_ops(py::module_& module) {
  py::class_<Library>(module, "Ops")
      .def(py::init<const Runtime&, std::optional<int>>())
      .def_readonly("gpu", &Library::gpu)
      .def("kernel_count", [](Library& library) { return library.context.kernel_count(); })
      .def("scatter", scatter)
      .def("scatter_nd", scatter_nd)
      .def("gather", gather)
      .def("gather_nd",
           [](Library& library, py::handle data, py::handle indices) {
             return call_on_pair(library, data, "data", indices, "indices", ops::gather_nd);
           })
      .def("gather_csr",
           [](Library& library, py::handle src, py::handle indptr) {
             return call_on_pair(library, src, "src", indptr, "indptr", ops::gather_csr);
           })
      .def("segment_csr", segment_csr)
      .def("segment_coo", segment_coo);
}

}  // namespace taichi_lite::python
