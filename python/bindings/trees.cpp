// Layout trees, the memory of sparse ones, and the frontend's ops on those.

#include <pybind11/stl.h>

#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings.h"
#include "frontend_session.h"
#include "gil.h"
#include "level_caster.h"
#include "numbers.h"
#include "runtime.h"
#include "taichi_lite/frontend/sparse.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/layout.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::python {
namespace {

using AxisPairs = std::vector<std::pair<int, std::int64_t>>;

template <auto add>
Layout::NodeId add_grid(Layout& layout, int parent, const AxisPairs& pairs) {
  std::vector<Layout::Axis> axes;
  axes.reserve(pairs.size());
  for (const auto& [number, extent] : pairs) axes.push_back({number, extent});
  return (layout.*add)(parent, axes);
}

void bind_layout(py::module_& module) {
  py::class_<Layout>(module, "Layout")
      .def(py::init<>())
      .def("add_dense", add_grid<&Layout::add_dense>)
      .def("add_pointer", add_grid<&Layout::add_pointer>)
      .def("add_bitmasked", add_grid<&Layout::add_bitmasked>)
      .def("add_dynamic",
           [](Layout& layout, int parent, int axis, std::int64_t length, std::int64_t chunk_size) {
             return layout.add_dynamic(parent, {axis, length}, chunk_size);
           })
      .def("add_leaf", [](Layout& layout, int parent,
                          int dtype) { return layout.add_leaf(parent, dtype_from_code(dtype)); })
      .def("is_sparse", &Layout::is_sparse)
      .def("extents", &Layout::extents)
      .def("bytes", &Layout::bytes)
      .def("placement", [](const Layout& layout, int leaf) {
        const Placement placement = layout.placement(leaf);
        return std::pair(placement.offset, placement.levels);
      });
}

std::shared_ptr<sparse::Tree> create_tree(const Runtime& runtime, const Layout& layout) {
  sparse::SparseLayout described;
  described.extend(layout);
  return sparse::Tree::create(runtime.device, std::move(described));
}

// Its column, its node, the column's bytes at most, its offset and its levels.
py::tuple describe_leaf(const sparse::Tree& tree, Layout::NodeId leaf) {
  const sparse::SparseLayout& layout = tree.layout();
  const int number = layout.column_of_leaf(leaf);
  const sparse::Column& column = layout.column(number);
  const Placement placement = layout.placement_of_leaf(leaf);
  return py::make_tuple(number, column.node, layout.most_items(column) * column.item_bytes,
                        placement.offset, placement.levels);
}

// For each node: its active cells and its bytes.
std::vector<std::pair<std::int64_t, std::int64_t>> usage(sparse::Tree& tree) {
  const GilReleased released;
  std::vector<std::pair<std::int64_t, std::int64_t>> nodes;
  for (const auto [cells, bytes] : tree.usage()) nodes.emplace_back(cells, bytes);
  return nodes;
}

template <auto function>
auto on_cell(Session& s, NodePair node, py::handle indices) {
  const auto call = [&] { return function(s.tracer(), tree_node_of(node), s.read_all(indices)); };
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
  } else {
    return s.wrap(call());
  }
}

Handle append(Session& s, NodePair list, py::handle indices, py::handle triples) {
  const std::vector<frontend::Tensor> cell = s.read_all(indices);
  std::vector<frontend::AppendedScalar> scalars;
  for (const py::handle triple : triples) {
    const auto [buffer, component, value] = triple.cast<std::tuple<int, int, py::object>>();
    scalars.push_back({buffer, component, s.read(value)});
  }
  return s.wrap(frontend::append(s.tracer(), tree_node_of(list), cell, scalars));
}

}  // namespace

void bind_trees(py::module_& module) {
  bind_layout(module);
  py::class_<sparse::Tree, std::shared_ptr<sparse::Tree>>(module, "SparseTree")
      .def(py::init(&create_tree))
      .def("extend", &sparse::Tree::extend, py::call_guard<GilReleased>())
      .def("allocations", &sparse::Tree::allocations)
      .def("node_of", [](const sparse::Tree& tree, int id) { return tree.layout().node_of(id); })
      .def("is_list", [](const sparse::Tree& tree,
                         int node) { return tree.layout().node(node).kind == sparse::Kind::list; })
      .def("describe_leaf", describe_leaf)
      .def("deactivate_all", &sparse::Tree::deactivate_all, py::call_guard<GilReleased>())
      .def("usage", usage);
}

void bind_sparse_ops(py::class_<Session>& session) {
  session
      .def("add_tree",
           [](Session& s, const sparse::Tree& tree) {
             return s.tracer().add_tree(tree.shared_layout());
           })
      .def("keep_inactive",
           [](Session& s, NodePair node) { s.tracer().keep_inactive(tree_node_of(node)); })
      .def("is_active", on_cell<frontend::is_active>)
      .def("activate", on_cell<frontend::activate>)
      .def("deactivate", on_cell<frontend::deactivate>)
      .def("length", on_cell<frontend::length>)
      .def("append", append);
}

}  // namespace taichi_lite::python
