// Fills and copies that stay on the GPU. Python's `_storage/transfers.py` chooses among them.

#include "transfers.h"

#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "gil.h"
#include "numbers.h"
#include "runtime.h"
#include "taichi_lite/ops/layouts.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::python {
namespace {

using Sizes = std::vector<std::int64_t>;

struct Transfers {
  // It compiles under the GIL, for the reasons that the op library does.
  explicit Transfers(const Runtime& runtime)
      : device(runtime.device),
        context(runtime.device, runtime.compiler, [](const std::function<void()>& compile) {
          while (!call_with_gil(compile)) pause();
        }) {}

  std::shared_ptr<Device> device;
  ops::Context context;
};

// Whether the view holds every member of its words.
bool has_whole_words(const FieldView& view) {
  const auto& components = view.packed->components;
  return std::ranges::all_of(components, [&](const quant::PackedView::Component& one) {
    const auto shares_word = [&own = one.words.components.front()](const auto& other) {
      const FieldView::Component& word = other.words.components.front();
      return word.memory == own.memory && word.placement == own.placement;
    };
    const quant::Word& word = one.packing.word;
    return word.is_array() || std::ranges::count_if(components, shares_word) == word.size();
  });
}

// Gives false, and does nothing, if it takes a kernel that is compiled for the field.
bool fill(Transfers& transfers, const FieldView& view, const py::list& numbers) {
  std::vector<Bits> value;
  for (const py::handle number : numbers) value.push_back(stored_bits(number, view.dtype));
  const GilReleased released;
  if (!view.is_sparse() && !view.packed) {
    ops::fill(transfers.context, view, value);
    return true;
  }
  if (view.packed && !has_whole_words(view)) return false;
  // Zeros go to inactive cells as well, so nothing has to find the active ones.
  const bool is_plain_fill =
      view.is_sparse() ? std::ranges::count(value, 0) == std::ssize(value)
                       : std::ranges::all_of(view.packed->components, [](const auto& component) {
                           return component.words.is_contiguous();
                         });
  if (is_plain_fill) view.fill(value);
  return is_plain_fill;
}

// A view of memory that the caller keeps alive. The strides are in scalars and not negative, and
// there is one for each of the extents and then for each axis of the element.
FieldView borrow(const Transfers& transfers, int code, const std::vector<int>& element,
                 const Sizes& extents, std::uintptr_t address, Sizes strides) {
  expect(strides.size() == extents.size() + element.size(), "an array has a stride for each axis");
  FieldView view{transfers.device, dtype_from_code(code), shape_from(element), extents,
                 Sizes(extents.size())};
  for (std::int64_t& stride : strides) stride *= byte_size(view.dtype);
  strides.resize(extents.size() + 2);
  std::vector<Placement> places;
  std::int64_t bytes = 0;
  for (int scalar = 0; scalar < view.element.count(); ++scalar) {
    Placement& placement = places.emplace_back(Placement::strided(extents, strides));
    placement.offset = (scalar / view.element.columns * strides[extents.size()]) +
                       (scalar % view.element.columns * strides.back());
    bytes = std::max(bytes, placement.last_offset() + byte_size(view.dtype));
  }
  const auto memory = std::make_shared<Allocation>(reinterpret_cast<std::byte*>(address), bytes);
  for (const Placement& placement : places) view.components.push_back({memory, placement});
  return view;
}

// A contiguous view with the shape of another, and unspecified contents.
FieldView scratch(const Transfers& transfers, int code, const FieldView& like) {
  const GilReleased released;
  return FieldView::allocate(transfers.device, dtype_from_code(code), like.element, like.extents,
                             FieldView::Contents::unspecified);
}

void follow(const Transfers& transfers, cuda::Stream stream) {
  const GilReleased released;
  dynamic_cast<cuda::CudaDevice&>(*transfers.device).follow(stream);
}

template <bool (*Copy)(ops::Context&, const FieldView&, const FieldView&)>
bool without_gil(Transfers& transfers, const FieldView& target, const FieldView& source) {
  const GilReleased released;
  return Copy(transfers.context, target, source);
}

}  // namespace

void bind_transfers(py::module_& module) {
  py::class_<Transfers>(module, "Transfers")
      .def(py::init<const Runtime&>())
      .def("fill", fill)
      .def("copy", without_gil<ops::copy>)
      .def("convert", without_gil<ops::convert_checked>)
      .def("follow", follow)
      .def("borrow", borrow)
      .def("scratch", scratch);
}

}  // namespace taichi_lite::python
