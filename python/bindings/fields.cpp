// The host's access to fields and ndarrays.

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings.h"
#include "gil.h"
#include "level_caster.h"
#include "narrowing.h"
#include "numbers.h"
#include "runtime.h"
#include "taichi_lite/dsl/host_elements.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/sparse/tree.h"
#include "transfers.h"

namespace taichi_lite::python {
namespace {

using dsl::detail::ElementScalar;
using Indices = std::vector<std::int64_t>;
// Mirrors Python's `Component`: the allocation, its size, the offset, the levels and, if it is
// sparse, its tree, its column and its node.
using SparseTuple = std::tuple<std::shared_ptr<sparse::Tree>, int, int>;
using ComponentTuple = std::tuple<std::shared_ptr<Allocation>, std::int64_t, std::int64_t,
                                  std::vector<Level>, std::optional<SparseTuple>>;

FieldView make_view(const Runtime& runtime, int dtype, const std::vector<int>& element,
                    Indices extents, Indices origin,
                    const std::vector<ComponentTuple>& components) {
  FieldView view{runtime.device, dtype_from_code(dtype), shape_from(element), std::move(extents),
                 std::move(origin)};
  for (const auto& [memory, bytes, offset, levels, column] : components) {
    view.components.push_back({memory, {offset, levels}});
    if (column) view.sparse.push_back({std::get<0>(*column), std::get<1>(*column)});
  }
  return view;
}

std::int64_t index_from(py::handle index) {
  if (PyIndex_Check(index.ptr()) == 0) {
    throw py::type_error(concatenate("an index of a field or an ndarray must be an integer, not ",
                                     std::string(py::repr(index))));
  }
  const std::int64_t value = PyNumber_AsSsize_t(index.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

// A key is None, an integer or a sequence of integers, such as a tuple or a vector.
Indices indices_from(py::handle key) {
  if (key.is_none()) return {};
  if (PyLong_Check(key.ptr()) || PySequence_Check(key.ptr()) == 0) return {index_from(key)};
  if (!PyTuple_Check(key.ptr()) && py::getattr(key, "ndim", py::none()).equal(py::int_(0))) {
    return {index_from(key)};
  }
  Indices indices;
  for (const py::handle index : key) indices.push_back(index_from(index));
  return indices;
}

Indices checked_indices(const FieldView& view, py::handle key) {
  Indices indices = indices_from(key);
  view.check_indices(indices, 0);
  return indices;
}

// As in Taichi, an integer wraps into a quantised one, even if its compute type cannot hold it.
Bits stored_scalar(const FieldView& view, py::handle number) {
  if (view.packed && is_integer(view.dtype)) {
    if (const auto wide = to_bits(number, DType::i64, Fractions::truncate))
      return *wide & bit_mask(view.dtype);
  }
  return stored_bits(number, view.dtype);
}

std::vector<Bits> stored_element(const FieldView& view, const py::list& numbers) {
  expect(numbers.size() == view.components.size(), "an element has a number for each component");
  std::vector<Bits> element;
  for (const py::handle number : numbers) element.push_back(stored_scalar(view, number));
  return element;
}

py::object read(const FieldView& view, py::handle key, int component) {
  const Indices indices = indices_from(key);
  Bits bits = 0;
  {
    const GilReleased released;
    bits = view.read(indices, component);
  }
  return to_number(bits, view.dtype);
}

void write(const FieldView& view, py::handle key, int component, py::handle number) {
  const Indices indices = indices_from(key);
  const Bits bits = stored_scalar(view, number);
  const GilReleased released;
  view.write(indices, component, bits);
}

// For each view, a list of the numbers in its element.
py::list read_elements(py::handle key, const std::vector<const FieldView*>& views) {
  const Indices indices = indices_from(key);
  std::vector<ElementScalar> scalars;
  for (const FieldView* view : views) {
    for (int k = 0; k < view->element.count(); ++k) scalars.push_back({view, k});
  }
  {
    const GilReleased released;
    dsl::detail::read_scalars_at(indices, scalars);
  }
  py::list elements;
  py::list numbers;
  for (const auto& [view, component, value] : scalars) {
    numbers.append(to_number(value, view->dtype));
    if (component + 1 == view->element.count()) elements.append(std::exchange(numbers, py::list()));
  }
  return elements;
}

// Each view comes with a dict from components to their numbers. A bad one changes nothing.
void write_elements(py::handle key,
                    const std::vector<std::pair<const FieldView*, py::dict>>& elements) {
  const Indices indices = indices_from(key);
  std::vector<ElementScalar> scalars;
  for (const auto& [view, numbers] : elements) {
    for (const auto& [component, number] : numbers) {
      scalars.push_back({view, component.cast<int>(), stored_scalar(*view, number)});
    }
  }
  const GilReleased released;
  dsl::detail::write_scalars_at(indices, scalars);
}

// Whether a contiguous array lies in memory that the view has scalars in.
bool may_overlap(const FieldView& view, const py::array& array) {
  const auto first = reinterpret_cast<std::uintptr_t>(array.data());
  return std::ranges::any_of(view.components, [&](const FieldView::Component& component) {
    const Allocation* const memory = component.memory.get();
    if (memory == nullptr) return false;
    const auto begin = reinterpret_cast<std::uintptr_t>(memory->address());
    return first >= begin && first - begin < static_cast<std::uintptr_t>(memory->bytes());
  });
}

void expect_fitting(const FieldView& view, const py::array& array) {
  expect((array.flags() & py::array::c_style) != 0 &&
             array.nbytes() == view.element_count() * view.element.count() * byte_size(view.dtype),
         "the host's side of a copy is contiguous and of the view's size");
}

}  // namespace

void bind_fields(py::module_& module) {
  module.def("narrow_integers", narrow_integers);
  module.def("read_elements", read_elements);
  module.def("write_elements", write_elements);
  py::class_<FieldView>(module, "FieldView")
      .def(py::init(&make_view))
      .def_static(
          "allocate",
          [](const Runtime& runtime, int dtype, const std::vector<int>& element, Indices extents) {
            return FieldView::allocate(runtime.device, dtype_from_code(dtype), shape_from(element),
                                       std::move(extents));
          })
      .def_property_readonly("is_sparse", &FieldView::is_sparse)
      .def_property_readonly("is_quantised", [](const FieldView& view) { return !!view.packed; })
      .def_property_readonly("is_contiguous", &FieldView::is_contiguous)
      .def("locate", checked_indices)
      .def("may_overlap", may_overlap)
      .def("read", read)
      .def("write", write)
      .def("fill",
           [](const FieldView& view, const py::list& numbers) {
             const std::vector<Bits> element = stored_element(view, numbers);
             const GilReleased released;
             view.fill(element);
           })
      .def("copy_to_host",
           [](const FieldView& view, py::array array) {
             expect_fitting(view, array);
             void* const host = array.mutable_data();
             const GilReleased released;
             view.copy_to_host(host);
           })
      .def("copy_from_host",
           [](const FieldView& view, const py::array& array) {
             expect_fitting(view, array);
             const void* const host = array.data();
             const GilReleased released;
             view.copy_from_host(host);
           })
      .def("copy_from", [](const FieldView& view, const FieldView& source) {
        const GilReleased released;
        view.copy_from(source);
      });
  bind_transfers(module);
}

}  // namespace taichi_lite::python
