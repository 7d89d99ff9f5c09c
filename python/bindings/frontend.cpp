// Gives the Python tracer the frontend. Types travel as their codes, shapes as tuples and
// operations as their names. python/taichi_lite/_language/native.py states each signature.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "frontend_session.h"
#include "level_caster.h"
#include "simt.h"
#include "taichi_lite/frontend/decomposition.h"
#include "taichi_lite/frontend/matrix.h"
#include "taichi_lite/frontend/message.h"
#include "taichi_lite/frontend/simt.h"
#include "taichi_lite/ir/printer.h"
#include "taichi_lite/passes/loops/ordered_loops.h"

namespace taichi_lite::python {
namespace {

namespace py = pybind11;
using frontend::Place;
using frontend::Tensor;
using py::handle;
using Class = py::class_<Session>;
using Sizes = std::vector<int>;
using Extents = std::vector<std::int64_t>;

// Vectors and matrices are unrolled, so their size is bounded.
constexpr std::int64_t max_elements = 1 << 16;

DType dtype_of(int code) { return all_dtypes.at(code); }

template <typename Value>
Value known(std::optional<Value> found) {
  expect(found.has_value(), "an operation is called by a name that the frontend knows");
  return *found;
}

void bind_handle(py::module_& module) {
  py::class_<Handle>(module, "Handle")
      .def("dtype",
           [](const Handle& traced) {
             return std::visit([](const auto& c) { return static_cast<int>(c.dtype); },
                               traced.content);
           })
      .def("shape",
           [](const Handle& traced) -> py::tuple {
             const Shape shape = std::visit([](const auto& c) { return c.shape; }, traced.content);
             if (shape.rank == 2) return py::make_tuple(shape.rows, shape.columns);
             if (shape.rank == 1) return py::make_tuple(shape.rows);
             return py::make_tuple();
           })
      .def("is_place",
           [](const Handle& traced) { return std::holds_alternative<Place>(traced.content); })
      .def("variable", [](const Handle& traced) {
        const auto* place = std::get_if<Place>(&traced.content);
        return place != nullptr && place->is_variable() ? place->target : -1;
      });
}

int add_field(Session& s, std::string name, int dtype, const Sizes& element, Extents extents,
              Extents origin, handle components, const std::vector<NodePair>& holders) {
  ir::Buffer field{.name = std::move(name), .dtype = dtype_of(dtype), .element = shape_of(element)};
  field.rank = static_cast<int>(extents.size());
  field.extents = std::move(extents);
  field.origin = std::move(origin);
  for (const handle each : components) field.components.push_back(component_of(each));
  for (const NodePair& holder : holders) field.holders.push_back(tree_node_of(holder));
  return s.tracer().add_field(std::move(field));
}

void bind_interface(Class& session) {
  session
      .def(py::init([](std::string name, int real, int integer, bool debug, bool fast_math,
                       bool in_order) {
        return std::make_unique<Session>(
            std::move(name), frontend::LanguageOptions{
                                 dtype_of(real), dtype_of(integer), debug, fast_math,
                                 in_order ? ir::Iterations::in_order : ir::Iterations::unordered});
      }))
      .def("add_location",
           [](Session& s, std::string file, int line, int column, int end_column) {
             return s.tracer().add_location({std::move(file), line, column, end_column});
           })
      .def("set_location", [](Session& s, int at) { s.tracer().builder().set_location(at); })
      .def("warnings",
           [](Session& s) {
             py::list list;
             for (const auto& [at, text] : s.tracer().warnings()) {
               list.append(py::make_tuple(at, text));
             }
             return list;
           })
      .def("parameter_count",
           [](Session& s) { return s.tracer().kernel().signature.parameters.size(); })
      .def("add_value",
           [](Session& s, std::string name, int dtype, const Sizes& shape) {
             return s.wrap(
                 s.tracer().add_value_parameter(std::move(name), dtype_of(dtype), shape_of(shape)));
           })
      .def("add_array",
           [](Session& s, std::string name, int dtype, const Sizes& element, int rank, bool wide,
              bool clamp) {
             return s.tracer().add_array_parameter(std::move(name), dtype_of(dtype),
                                                   shape_of(element), rank, {wide, clamp});
           })
      .def("array_extent",
           [](Session& s, int buffer, int axis) {
             return s.wrap(Tensor::of(s.tracer().array_extent(buffer, axis)));
           })
      .def("add_memory",
           [](Session& s, std::int64_t bytes) { return s.tracer().add_memory_parameter(bytes); })
      .def("add_field", &add_field)
      .def("add_shared_array",
           [](Session& s, int dtype, const Sizes& element, Extents extents) {
             return frontend::add_shared_array(s.tracer(), dtype_of(dtype), shape_of(element),
                                               std::move(extents));
           })
      .def("add_domain",
           [](Session& s, std::string name, std::optional<int> buffer, Extents extents,
              Extents origin, std::optional<NodePair> sparse, Extents per_word) {
             return s.tracer().add_domain(
                 {std::move(name), buffer, std::move(extents), std::move(origin),
                  sparse ? std::optional(tree_node_of(*sparse)) : std::nullopt,
                  std::move(per_word)});
           })
      .def("set_domain_buffer",
           [](Session& s, int domain, int buffer) { s.tracer().set_domain_buffer(domain, buffer); })
      .def("finish", &Session::finish);
}

// A flat list of Python numbers, or None unless every element is known now.
py::object constants(Session& s, const Handle& traced) {
  const auto* value = std::get_if<Tensor>(&s.open(traced));
  if (value == nullptr || !std::ranges::all_of(value->elements, &ir::Node::is_constant)) {
    return py::none();
  }
  py::list numbers;
  for (const ir::Value element : value->elements) {
    if (is_float(value->dtype)) {
      numbers.append(decode_float(value->dtype, element->bits()));
    } else if (is_signed_integer(value->dtype)) {
      numbers.append(*element->integer());
    } else {
      numbers.append(element->bits());
    }
  }
  return numbers;
}

void bind_arithmetic(Class& session) {
  using namespace frontend;
  session.def("read", [](Session& s, handle value) { return s.wrap(s.read(value)); })
      .def("constants", &constants)
      .def("literal", [](Session& s, handle number,
                         int dtype) { return s.wrap(s.literal(number, dtype_of(dtype))); })
      .def("cast",
           [](Session& s, handle value, int dtype) {
             return s.wrap(explicit_cast(s.tracer(), s.read(value), dtype_of(dtype)));
           })
      .def("bit_cast",
           [](Session& s, handle value, int dtype) {
             return s.wrap(bit_cast(s.tracer(), s.read(value), dtype_of(dtype)));
           })
      .def("unary",
           [](Session& s, std::string_view op, handle value) {
             return s.wrap(unary(s.tracer(), known(unary_named(op)), s.read(value)));
           })
      .def("binary",
           [](Session& s, std::string_view op, handle left, handle right) {
             const Tensor first = s.read(left);
             return s.wrap(binary(s.tracer(), known(binary_named(op)), first, s.read(right)));
           })
      .def("select",
           [](Session& s, handle operands) {
             const std::vector<Tensor> values = s.read_all(operands);
             return s.wrap(select(s.tracer(), values.at(0), values.at(1), values.at(2)));
           })
      .def("random",
           [](Session& s, int dtype) { return s.wrap(s.control().random(dtype_of(dtype))); });
}

template <auto function>
Handle of_one(Session& s, handle value) {
  return s.wrap(function(s.tracer(), s.read(value)));
}

template <auto function>
Handle of_two(Session& s, handle left, handle right) {
  const Tensor first = s.read(left);
  return s.wrap(function(s.tracer(), first, s.read(right)));
}

template <auto function>
std::vector<Handle> factors(Session& s, handle matrix, int dtype) {
  return s.wrap_all(function(s.tracer(), s.read(matrix), dtype_of(dtype)));
}

void bind_matrices(Class& session) {
  using namespace frontend;
  session
      .def("assemble",
           [](Session& s, handle parts, const Sizes& sizes, std::optional<int> dtype) {
             const Shape shape = shape_of(sizes);
             const auto type = dtype ? std::optional(dtype_of(*dtype)) : std::nullopt;
             return s.wrap(assemble(s.tracer(), s.read_all(parts), shape, type));
           })
      .def("reduce",
           [](Session& s, std::string_view op, handle value) {
             return s.wrap(reduce(s.tracer(), known(binary_named(op)), s.read(value)));
           })
      .def("matrix_product", &of_two<matrix_product>)
      .def("dot", &of_two<dot>)
      .def("cross", &of_two<cross>)
      .def("outer_product", &of_two<outer_product>)
      .def("transpose", &of_one<transpose>)
      .def("trace", &of_one<trace>)
      .def("determinant", &of_one<determinant>)
      .def("inverse", &of_one<inverse>)
      .def("svd", &factors<svd>)
      .def("polar_decompose", &factors<polar_decompose>)
      .def("symmetric_eigen", &factors<symmetric_eigen>)
      .def("eigen", &factors<eigen>)
      .def("solve", [](Session& s, handle matrix, handle right_side, int dtype) {
        const Tensor first = s.read(matrix);
        return s.wrap(solve(s.tracer(), first, s.read(right_side), dtype_of(dtype)));
      });
}

Handle subscript(Session& s, const Handle& traced, handle axes) {
  std::vector<frontend::Selector> selectors;
  for (const handle axis : axes) {
    if (PyList_Check(axis.ptr())) {
      selectors.emplace_back(axis.cast<std::vector<int>>());
    } else {
      selectors.emplace_back(s.read(axis));
    }
  }
  return std::visit(
      [&](const auto& whole) { return s.wrap(frontend::subscript(s.tracer(), whole, selectors)); },
      s.open(traced));
}

void bind_places(Class& session) {
  using namespace frontend;
  session
      .def("declare",
           [](Session& s, std::string name, handle initial) {
             return s.wrap(declare(s.tracer(), std::move(name), s.read(initial)));
           })
      .def("declare_parameter",
           [](Session& s, std::string name, handle argument) {
             return s.wrap(declare_parameter(s.tracer(), std::move(name), s.read(argument)));
           })
      .def("element",
           [](Session& s, int buffer, handle indices) {
             return s.wrap(element(s.tracer(), buffer, s.read_all(indices)));
           })
      .def("stop_gradient",
           [](Session& s, int buffer) {
             s.tracer().builder().append(ir::Op::stop_gradient, {}, {},
                                         {.subject = ir::Subject::buffer(buffer)});
           })
      .def("subscript", &python::subscript)
      .def("address",
           [](Session& s, handle component, const Extents& origin, handle indices) {
             return s.wrap(
                 address(s.tracer(), component_of(component), origin, s.read_all(indices)));
           })
      .def("store", [](Session& s, const Handle& target,
                       handle value) { store(s.tracer(), s.place(target), s.read(value)); })
      .def("atomic",
           [](Session& s, std::string_view op, const Handle& target, handle value) {
             return s.wrap(
                 atomic(s.tracer(), known(atomic_named(op)), s.place(target), s.read(value)));
           })
      .def("compare_exchange",
           [](Session& s, const Handle& target, handle expected, handle desired) {
             const Tensor first = s.read(expected);
             return s.wrap(compare_exchange(s.tracer(), s.place(target), first, s.read(desired)));
           });
}

std::vector<frontend::Phrase> phrases_of(Session& s, handle pairs) {
  std::vector<frontend::Phrase> phrases;
  for (const handle pair : pairs) {
    auto [text, value] = pair.cast<std::pair<std::string, py::object>>();
    phrases.push_back({std::move(text)});
    if (!value.is_none()) phrases.back().value = s.read(value);
  }
  return phrases;
}

std::vector<Handle> begin_for(Session& s, handle axes, bool serial, bool breaks, bool continues,
                              int max_threads, int block_size, std::optional<int> domain) {
  std::vector<frontend::Range> ranges;
  for (const handle axis : axes) {
    const std::vector<Tensor> parts = s.read_all(axis);
    ranges.push_back({parts.at(0), parts.at(1)});
    if (parts.size() > 2) ranges.back().step = parts[2];
  }
  return s.wrap_all(s.control().begin_for(
      ranges,
      {serial, breaks, continues, {max_threads, block_size}, domain.value_or(ir::plain_box)}));
}

void bind_control(Class& session) {
  session.def("begin_if", [](Session& s, handle test) { s.control().begin_if(s.read(test)); })
      .def("begin_else",
           [](Session& s, handle values) { s.control().begin_else(s.read_all(values)); })
      .def("end_if",
           [](Session& s, handle values) {
             return s.wrap_all(s.control().end_if(s.read_all(values)));
           })
      .def("may_run_in_parallel", [](Session& s) { return s.control().may_run_in_parallel(); })
      .def("begin_for", &begin_for)
      .def("begin_while",
           [](Session& s, bool breaks, bool continues) {
             s.control().begin_while({.breaks = breaks, .continues = continues});
           })
      .def("test_while", [](Session& s, handle test) { s.control().test_while(s.read(test)); })
      .def("break_loop", [](Session& s) { s.control().break_loop(); })
      .def("continue_loop", [](Session& s) { s.control().continue_loop(); })
      .def("end_loop", [](Session& s) { s.control().end_loop(); })
      .def("begin_function", [](Session& s) { s.control().begin_function(); })
      .def("return_from_function",
           [](Session& s, handle values) { s.control().return_from_function(s.read_all(values)); })
      .def("end_function", [](Session& s) { return s.wrap_all(s.control().end_function()); })
      // Unlike a function's, a kernel's scope leaves the loops that follow a `return` parallel.
      .def("begin_kernel_scope",
           [](Session& s) {
             s.tracer().open_region();
             return s.control().add_label();
           })
      .def("leave_kernel_scope", [](Session& s, int label) { s.tracer().builder().leave(label); })
      .def("end_kernel_scope",
           [](Session& s, int label) {
             s.tracer().builder().scope(label, s.tracer().close_region());
           })
      .def("fail",
           [](Session& s, handle phrases) {
             frontend::require(s.tracer(), s.tracer().builder().boolean(false),
                               phrases_of(s, phrases));
           })
      .def("print",
           [](Session& s, handle phrases) { frontend::print(s.tracer(), phrases_of(s, phrases)); })
      .def("check", [](Session& s, handle test, handle phrases) {
        const ir::Value condition = frontend::truth(s.tracer(), s.read(test));
        frontend::check(s.tracer(), condition, phrases_of(s, phrases));
      });
}

}  // namespace

Shape shape_of(const Sizes& sizes) {
  if (sizes.empty()) return {};
  if (sizes.size() > 2 || std::ranges::min(sizes) < 1) {
    throw Error(ErrorKind::type, "a vector or matrix has one or two axes, none of them empty");
  }
  const Shape shape =
      sizes.size() == 1 ? Shape::vector(sizes[0]) : Shape::matrix(sizes[0], sizes[1]);
  if (std::int64_t{shape.rows} * shape.columns > max_elements) {
    throw Error(ErrorKind::limit, concatenate("a vector or matrix has at most ", max_elements,
                                              " entries; use a field or an ndarray"));
  }
  return shape;
}

ir::Buffer::Component component_of(handle triple) {
  auto [parameter, offset, levels] =
      triple.cast<std::tuple<int, std::int64_t, std::vector<Level>>>();
  return {parameter, {offset, std::move(levels)}};
}

void bind_frontend(py::module_& module) {
  py::class_<ir::Kernel>(module, "TracedIR")
      .def("__str__", [](const ir::Kernel& kernel) { return ir::to_text(kernel); })
      .def("ordered_loops",
           [](const ir::Kernel& kernel) {
             py::list list;
             if (kernel.iterations != ir::Iterations::unordered) return list;
             for (const auto& loop :
                  passes::find_ordered_loops(kernel, passes::Reductions::atomic)) {
               if (!loop.takes_locks) list.append(py::make_tuple(loop.location, loop.shared));
             }
             return list;
           })
      .def("draws_random_numbers",
           [](const ir::Kernel& kernel) {
             bool found = false;
             ir::walk(kernel.tasks.front().graph->root,
                      [&](const ir::Node& node) { found |= node.op == ir::Op::random_bits; });
             return found;
           })
      .def("rank_of",
           [](const ir::Kernel& self, int buffer) { return self.buffers.at(buffer).rank; })
      .def_property_readonly("buffer_count",
                             [](const ir::Kernel& self) { return self.buffers.size(); })
      .def_property_readonly(
          "parameter_count",
          [](const ir::Kernel& self) { return self.signature.parameters.size(); })
      .def("written_parameters", [](const ir::Kernel& kernel) {
        std::vector<int> written;
        for (int k = 0; k < std::ssize(kernel.signature.parameters); ++k) {
          if (kernel.parameter(k).written) written.push_back(k);
        }
        return written;
      });
  bind_handle(module);
  Class session(module, "Session");
  bind_interface(session);
  bind_arithmetic(session);
  bind_matrices(session);
  bind_places(session);
  bind_textures(session);
  bind_control(session);
  bind_recursion(session);
  bind_sparse_ops(session);
  bind_quant_ops(session);
  bind_simt(session);
}

}  // namespace taichi_lite::python
