// Scatter, gather and segment ops.

#include "taichi_lite/ops/ops.h"

#include <pybind11/stl.h>

#include <string>

#include "op_calls.h"
#include "op_library.h"

namespace taichi_lite::python {
namespace {

using ops::Array;
using ops::Reduced;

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
