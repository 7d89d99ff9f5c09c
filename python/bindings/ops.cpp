// Scatter, gather and segment ops.

#include "taichi_lite/ops/ops.h"

#include <pybind11/stl.h>

#include <array>
#include <string>
#include <vector>

#include "op_calls.h"
#include "op_library.h"
#include "taichi_lite/ops/grouped_ops.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"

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

// See ops/grouped_ops.h.
py::tuple on_groups(Library& library, std::string_view name, std::string_view layout,
                    py::handle positions, py::handle axis, py::handle count,
                    const py::args& arrays) {
  constexpr std::size_t most_arrays = 4;
  if (arrays.empty() || arrays.size() > most_arrays) {
    throw py::type_error(concatenate("a grouped op takes from 1 to ", most_arrays, " arrays"));
  }
  std::array<std::optional<Operand>, most_arrays> given;
  std::array<const Operand*, most_arrays + 1> operands{};
  for (std::size_t number = 0; number < arrays.size(); ++number) {
    operands.at(number + 1) = &given.at(number).emplace(library, arrays[number], "src");
  }
  const Operand index(library, positions, layout == "bounds" ? "indptr" : "index");
  operands[0] = &index;
  const Operand& first = *operands[1];
  const std::span used = std::span(operands).first(arrays.size() + 1);
  const std::int64_t dim = integer_from(axis, "dim");
  const std::int64_t size = integer_from(count, "dim_size");
  std::vector<Array> results;
  run_in_order(library, used, [&] {
    std::vector<Array> values;
    for (const Operand* operand : used.subspan(1)) values.push_back(operand->on_device(library));
    results = ops::run_on_groups(library.context, name,
                                 {ops::layout_named(layout), index.on_device(library), dim, size},
                                 values);
    for (Array& result : results) first.bring_beside(library, result);
  });
  const py::tuple presented(results.size());
  for (std::size_t number = 0; number < results.size(); ++number) {
    presented[number] = first.present(library, results[number]);
  }
  return presented;
}

std::int64_t group_count(Library& library, py::handle index) {
  const Operand operand(library, index, "index");
  std::int64_t count = 0;
  run_in_order(library, std::array{&operand},
               [&] { count = ops::slots_needed(library.context, operand.on_device(library)); });
  return count;
}

}  // namespace

void bind_ops(py::module_& module) {
  py::class_<Library>(module, "Ops")
      .def(py::init<const Runtime&, std::optional<int>>())
      .def_readonly("gpu", &Library::gpu)
      .def("kernel_count", [](Library& library) { return library.context.kernel_count(); })
      .def("borrow_threads_of",
           [](Library& library, const std::string& name) {
             auto* const host = dynamic_cast<cpu::CpuDevice*>(library.device.get());
             return host != nullptr && host->borrow_threads_of(name);
           })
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
      .def("segment_coo", segment_coo)
      .def("on_groups", on_groups)
      .def("group_count", group_count);
}

}  // namespace taichi_lite::python
