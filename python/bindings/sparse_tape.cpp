// What a tape does with sparse fields on the host, in time and memory that follow what is active.
//
// A scalar's *number* is its place in the array that `to_numpy` would give, counted row by row.

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "autodiff.h"
#include "gil.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/quant/packed_view.h"
#include "taichi_lite/runtime/sparse/cell_walker.h"
#include "tree_snapshots.h"

namespace taichi_lite::python {
namespace {

using Indices = std::vector<std::int64_t>;
template <typename Item>
using Array = py::array_t<Item, py::array::c_style | py::array::forcecast>;

// A copy of the values of a sparse field.
class SavedCells {
 public:
  explicit SavedCells(const FieldView& view) {
    const GilReleased released;
    for (std::size_t k = 0; k < view.sparse.size(); ++k) {
      const DType stored = view.packed ? view.packed->components[k].words.dtype : view.dtype;
      components_.emplace_back(
          view.sparse[k].tree,
          sparse::SavedScalars(view.sparse[k].column, view.components[k].placement.offset,
                               byte_size(stored)));
    }
  }

  void restore() const { std::ranges::for_each(components_, &sparse::SavedComponent::restore); }
  void restore_over_zeros() const {
    std::ranges::for_each(components_, &sparse::SavedComponent::restore_over_zeros);
  }
  [[nodiscard]] bool is_current() const {
    return std::ranges::all_of(components_, &sparse::SavedComponent::is_current);
  }

 private:
  std::vector<sparse::SavedComponent> components_;
};

bool is_active_position(sparse::HostColumns& columns, int number, std::int64_t position) {
  const sparse::SparseLayout& layout = columns.layout();
  const sparse::Node& node = layout.node(number);
  const int above = layout.nearest_sparse(number);
  switch (layout.node(above).kind) {
    case sparse::Kind::pointer: return position >= sparse::first_block * node.block_cells;
    case sparse::Kind::bitmasked:
      position /= node.block_cells / layout.node(above).block_cells;
      return columns.item<std::uint8_t>(above, sparse::Role::mask, position) ==
             sparse::cell_is_active;
    default: break;
  }
  bool is_found = false;
  sparse::CellWalker(columns).for_each_active_run(
      number, [&](std::int64_t first, std::int64_t count) {
        is_found = is_found || (first <= position && position < first + count);
      });
  return is_found;
}

bool is_active(const FieldView& view, const Indices& indices, int component) {
  view.check_indices(indices, component);
  if (!view.is_sparse()) return true;
  const GilReleased released;
  sparse::HostIndices cell{};
  std::ranges::transform(indices, view.origin, cell.begin(), std::minus{});
  const FieldView::SparseComponent& place = view.sparse[component];
  bool found = false;
  sparse::with_columns(*place.tree, [&](sparse::HostColumns& columns) {
    const int node = columns.layout().column(place.column).node;
    found = is_active_position(columns, node, sparse::CellWalker(columns).find(node, cell));
  });
  return found;
}

Indices list_active_scalars(const FieldView& view) {
  expect(view.is_sparse(), "only a sparse field has a list of what is active");
  const GilReleased released;
  Indices numbers;
  for (std::int64_t k = 0; k < std::ssize(view.sparse); ++k) {
    sparse::with_columns(*view.sparse[k].tree, [&](sparse::HostColumns& columns) {
      const int node = columns.layout().column(view.sparse[k].column).node;
      sparse::CellWalker walker(columns);
      walker.for_each_active_run(node, [&](std::int64_t first, std::int64_t count) {
        for (std::int64_t position = first; position < first + count; ++position) {
          const sparse::HostIndices cell = walker.indices_at(node, position);
          std::int64_t element = 0;
          for (std::size_t axis = 0; axis < view.extents.size(); ++axis)
            element = (element * view.extents[axis]) + cell[axis];
          numbers.push_back((element * view.element.count()) + k);
        }
      });
    });
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Sets the indices of the scalar with this number, and gives its component.
int locate(const FieldView& view, std::int64_t number, Indices& indices) {
  std::int64_t element = number / view.element.count();
  for (std::size_t axis = indices.size(); axis-- > 0; element /= view.extents[axis])
    indices[axis] = view.origin[axis] + (element % view.extents[axis]);
  return static_cast<int>(number % view.element.count());
}

Array<double> read_scalars(const FieldView& view, const Array<std::int64_t>& numbers) {
  Array<double> values(numbers.size());
  const std::span wanted(numbers.data(), static_cast<std::size_t>(numbers.size()));
  double* const first = values.mutable_data();
  {
    const GilReleased released;
    Indices indices(view.extents.size());
    std::ranges::transform(wanted, first, [&](std::int64_t number) {
      const int component = locate(view, number, indices);
      return decode_float(view.dtype, view.read(indices, component));
    });
  }
  return values;
}

// It leaves alone a scalar that has its value already, so a zero activates nothing.
void write_scalars(const FieldView& view, const Array<std::int64_t>& numbers,
                   const Array<double>& values) {
  expect(numbers.size() == values.size(), "each scalar is given a value");
  const std::span wanted(numbers.data(), static_cast<std::size_t>(numbers.size()));
  const double* value = values.data();
  const GilReleased released;
  Indices indices(view.extents.size());
  for (const std::int64_t number : wanted) {
    const int component = locate(view, number, indices);
    if (decode_float(view.dtype, view.read(indices, component)) != *value)
      view.write(indices, component, encode_float(view.dtype, *value));
    ++value;
  }
}

}  // namespace

void bind_sparse_tape(py::module_& module) {
  const py::call_guard<GilReleased> unlocked;
  py::class_<SavedCells>(module, "SavedCells")
      .def(py::init<const FieldView&>())
      .def("restore", &SavedCells::restore, unlocked)
      .def("restore_over_zeros", &SavedCells::restore_over_zeros, unlocked)
      .def("is_current", &SavedCells::is_current, unlocked);
  py::class_<sparse::SavedActivity>(module, "SavedActivity")
      .def(py::init([](std::shared_ptr<sparse::Tree> tree) {
        const GilReleased released;
        return sparse::SavedActivity(std::move(tree));
      }))
      .def("share_with", &sparse::SavedActivity::share_with)
      .def("restore", &sparse::SavedActivity::restore, unlocked);
  module.def("is_active", is_active);
  module.def("active_scalars", [](const FieldView& view) {
    const Indices numbers = list_active_scalars(view);
    return Array<std::int64_t>(std::ssize(numbers), numbers.data());
  });
  module.def("read_scalars", read_scalars);
  module.def("write_scalars", write_scalars);
}

}  // namespace taichi_lite::python
