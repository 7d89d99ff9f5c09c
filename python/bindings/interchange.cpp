#include "interchange.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "numbers.h"
#include "op_library.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

ops::Sizes sizes_of(Shape element) {
  const ops::Sizes both{element.rows, element.columns};
  return ops::Sizes(both.before(element.rank));
}

py::dtype numpy_type_of(DType dtype) {
  // NumPy's type numbers, in the order of DType. It has none for bf16.
  constexpr std::array numbers = {0, 1, 3, 5, 7, 2, 4, 6, 8, 23, -1, 11, 12};
  expect(dtype != DType::bf16, "no NumPy array holds bf16");
  return py::dtype(numbers[static_cast<std::size_t>(dtype)]);
}

std::vector<std::int64_t> byte_strides(const ops::Array& array) {
  std::vector<std::int64_t> strides(array.strides.begin(), array.strides.end());
  for (std::int64_t& stride : strides) stride *= byte_size(array.dtype);
  return strides;
}

// The dtype's code, the address, the extents and the strides in bytes.
py::tuple describe_layout(const ops::Array& array) {
  return py::make_tuple(static_cast<int>(array.dtype), reinterpret_cast<Slot>(array.address),
                        std::vector(array.extents.begin(), array.extents.end()),
                        byte_strides(array));
}

}  // namespace

std::optional<ops::Array> strided_view(const FieldView& view) {
  if (view.is_sparse() || view.packed) return std::nullopt;
  const auto& [memory, placement] = view.components.front();
  const int size = byte_size(view.dtype);
  ops::Array array{
      memory->address() + placement.offset, view.dtype, ops::Sizes(view.extents), {}, memory};
  for (int axis = 0; axis < array.rank(); ++axis) {
    const auto stride = placement.uniform_stride(axis);
    if (!stride) return std::nullopt;
    array.strides.push_back(*stride / size);
  }
  const std::optional<std::int64_t> spacing = component_spacing(view.components, size);
  if (!spacing) return std::nullopt;
  array.extents.append(sizes_of(view.element));
  if (view.element.rank == 2) array.strides.push_back(view.element.columns * *spacing / size);
  if (view.element.rank > 0) array.strides.push_back(*spacing / size);
  return array;
}

py::array make_numpy(const ops::Array& array) {
  using Owner = std::shared_ptr<Allocation>;
  auto owner = std::make_unique<Owner>(array.memory);
  const py::capsule base(owner.get(), [](void* held) { delete static_cast<Owner*>(held); });
  std::ignore = owner.release();
  return {numpy_type_of(array.dtype), array.extents, byte_strides(array), array.address, base};
}

FieldView make_field_view(std::shared_ptr<Device> device, const ops::Array& array, Shape element) {
  const int outer = array.rank() - element.rank;
  if (outer < 0 || !std::ranges::equal(array.extents.from(outer), sizes_of(element))) element = {};
  const auto extents = array.extents.before(array.rank() - element.rank);
  FieldView view{std::move(device), array.dtype, element,
                 std::vector(extents.begin(), extents.end()),
                 std::vector<std::int64_t>(extents.size())};
  Placement placement = Placement::strided(extents, byte_strides(array));
  for (int scalar = 0; scalar < element.count(); ++scalar) {
    view.components.push_back({array.memory, placement});
    placement.offset += byte_size(array.dtype);
  }
  return view;
}

void bind_interchange(py::module_& module) {
  const auto strided = [](const FieldView& view) { return strided_view(view).value(); };
  module.def("is_strided", [](const FieldView& view) { return strided_view(view).has_value(); });
  module.def("view_shapes", [](const FieldView& view) {
    const ops::Sizes element = sizes_of(view.element);
    return py::make_tuple(static_cast<int>(view.dtype), view.extents,
                          std::vector(element.begin(), element.end()));
  });
  module.def("describe_view",
             [=](const FieldView& view) { return describe_layout(strided(view)); });
  const auto exported = [=](const FieldView& view) {
    ops::Array array = strided(view);
    ++array.memory->exports;
    array.memory = {array.memory.get(), [owner = array.memory](Allocation*) { --owner->exports; }};
    return array;
  };
  module.def("note_exported_address",
             [=](const FieldView& view) { strided(view).memory->was_exported = true; });
  module.def("is_exported", [](const FieldView& view) {
    return std::ranges::any_of(view.components,
                               [](const auto& component) { return component.memory->exports > 0; });
  });
  module.def("view_as_numpy", [=](const FieldView& view) { return make_numpy(exported(view)); });
  module.def("view_as_capsule",
             [=](const FieldView& view, std::optional<int> gpu, bool versioned, bool is_copy) {
               return make_capsule(exported(view), gpu, versioned, is_copy);
             });
  module.def("is_versioned", is_versioned);
  module.def("describe_capsule", [](const py::object& capsule) {
    try {
      const ImportedArray imported = read_capsule(capsule);
      return py::make_tuple(describe_layout(imported.array), imported.gpu, imported.read_only);
    } catch (const Error& error) {
      throw py::buffer_error(error.what());
    }
  });
}

}  // namespace taichi_lite::python
