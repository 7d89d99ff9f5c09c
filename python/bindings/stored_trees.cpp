#include "stored_trees.h"

#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "gil.h"
#include "numbers.h"
#include "taichi_lite/runtime/layout.h"
#include "taichi_lite/runtime/sparse/stored_cells.h"

namespace taichi_lite::python {
namespace {

// The column, the offset and the dtype of a leaf. Without one, only the cells' indices are stored.
using Leaf = std::optional<std::tuple<int, std::int64_t, int>>;

std::vector<sparse::ColumnScalar> scalars_of(const Leaf& leaf) {
  if (!leaf) return {};
  const auto [column, offset, dtype] = *leaf;
  return {{column, offset, dtype_from_code(dtype)}};
}

std::string_view name(Layout::Kind kind) {
  switch (kind) {
    case Layout::Kind::dense: return "dense";
    case Layout::Kind::pointer: return "pointer";
    case Layout::Kind::bitmasked: return "bitmasked";
    case Layout::Kind::dynamic: return "dynamic";
    case Layout::Kind::leaf: break;
  }
  return "leaf";
}

// For each node but the root: its kind, its parent, its axes, its dtype and its chunk size.
py::list layout_nodes(const Layout& layout) {
  py::list nodes;
  for (Layout::NodeId id = Layout::root + 1; id < layout.size(); ++id) {
    const Layout::Node& node = layout.at(id);
    py::list axes;
    for (const auto [number, extent] : node.axes) axes.append(py::make_tuple(number, extent));
    nodes.append(py::make_tuple(name(node.kind), node.parent, axes, static_cast<int>(node.dtype),
                                node.chunk_size));
  }
  return nodes;
}

py::bytes store_cells(sparse::Tree& tree, int node, const Leaf& leaf) {
  const std::vector<sparse::ColumnScalar> scalars = scalars_of(leaf);
  const std::vector<Bits> masks(scalars.size(), ~Bits{0});
  std::string bytes;
  {
    const GilReleased released;
    bytes = sparse::store_cells(tree, node, scalars, masks);
  }
  return bytes;
}

bool restore_cells(sparse::Tree& tree, int node, const Leaf& leaf, std::string_view bytes) {
  const std::vector<sparse::ColumnScalar> scalars = scalars_of(leaf);
  const GilReleased released;
  return sparse::restore_cells(tree, node, scalars, bytes);
}

}  // namespace

void bind_stored_trees(py::module_& module) {
  module.def("layout_nodes", layout_nodes);
  module.def("store_cells", store_cells);
  module.def("restore_cells", restore_cells);
}

}  // namespace taichi_lite::python
