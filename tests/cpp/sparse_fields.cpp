// The host's view of sparse fields: reads, writes, copies, and the cells that are active.
#include <algorithm>
#include <array>
#include <set>

#include "sparse_testing.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/sparse/cell_walker.h"
#include "testing.h"

namespace taichi_lite::sparse {
namespace {

using Cell = std::array<std::int64_t, 2>;

// 12 x 15 vectors, in blocks of 4 x 3 that are active cell by cell.
struct MaskedGrid {
  Layout layout;
  Layout::NodeId pointer = layout.add_pointer(Layout::root, Axes{{0, 3}, {1, 5}});
  Layout::NodeId cells = layout.add_bitmasked(pointer, Axes{{0, 4}, {1, 3}});
  Layout::NodeId first = layout.add_leaf(cells, DType::i32);
  Layout::NodeId second = layout.add_leaf(cells, DType::i32);
  std::shared_ptr<Device> device = cpu::CpuDevice::create({});
  std::shared_ptr<Tree> tree = Tree::create(device, describe(layout));
  FieldView view = view_of(tree, device, layout, {first, second});

  static std::size_t at(Cell cell, int component) {
    return static_cast<std::size_t>((((cell[0] * 15) + cell[1]) * 2) + component);
  }
  static std::vector<std::int32_t> zeros() { return std::vector<std::int32_t>(at({12, 0}, 0)); }

  [[nodiscard]] std::vector<std::int32_t> contents() const {
    std::vector<std::int32_t> host(zeros().size(), -1);
    view.copy_to_host(host.data());
    return host;
  }
  [[nodiscard]] std::int64_t active(Layout::NodeId id) const {
    return tree->usage()[static_cast<std::size_t>(tree->layout().node_of(id))].active_cells;
  }
};

std::set<Cell> active_cells(Tree& tree, int node) {
  std::set<Cell> found;
  with_columns(tree, [&](HostColumns& columns) {
    CellWalker walker(columns);
    walker.for_each_active_run(node, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t position = first; position < first + count; ++position) {
        const HostIndices indices = walker.indices_at(node, position);
        found.insert({indices[0], indices[1]});
      }
    });
  });
  return found;
}

}  // namespace

TEST_CASE_METHOD(MaskedGrid, "a read of a sparse field activates nothing, and a write one cell") {
  CHECK(view.read(Cell{5, 7}, 1) == 0);
  CHECK(active(pointer) == 0);
  view.write(Cell{5, 7}, 1, 42);
  view.write(Cell{11, 14}, 0, 0);
  CHECK(view.read(Cell{5, 7}, 1) == 42);
  CHECK(view.read(Cell{5, 7}, 0) == 0);
  CHECK(active(pointer) == 2);
  CHECK(active_cells(*tree, tree->layout().node_of(cells)) == std::set<Cell>{{5, 7}, {11, 14}});
  CHECK_THROWS_AS(view.write(Cell{12, 0}, 0, 1), Error);
  CHECK_THROWS_WITH(view.address(Cell{5, 7}, 0), contains("no fixed address"));
}

TEST_CASE_METHOD(MaskedGrid, "a copy from the host activates the elements that are not zero") {
  view.write(Cell{0, 0}, 0, 9);
  std::vector<std::int32_t> host = zeros();
  host[at({4, 2}, 1)] = 5;
  host[at({4, 3}, 0)] = 6;
  view.copy_from_host(host.data());
  CHECK(contents() == host);
  CHECK(active(cells) == 3);
}

TEST_CASE_METHOD(MaskedGrid, "a fill sets the active cells only") {
  view.write(Cell{1, 1}, 0, 9);
  view.write(Cell{1, 2}, 0, 9);
  view.write(Cell{9, 4}, 0, 9);
  const Bits value = GENERATE(0, 3);
  view.fill(std::array<Bits, 2>{value, 4});
  std::vector<std::int32_t> expected = zeros();
  for (const Cell cell : {Cell{1, 1}, Cell{1, 2}, Cell{9, 4}}) {
    expected[at(cell, 0)] = static_cast<std::int32_t>(value);
    expected[at(cell, 1)] = 4;
  }
  CHECK(contents() == expected);
}

TEST_CASE_METHOD(MaskedGrid, "clearing a node leaves those above it active") {
  view.copy_from(FieldView::allocate(device, DType::i32, Shape::vector(2), {12, 15}));
  view.fill(std::array<Bits, 2>{1, 2});
  CHECK(active(cells) == 180);
  tree->deactivate_all(tree->layout().node_of(cells));
  CHECK(contents() == zeros());
  CHECK(active(cells) == 0);
  CHECK(active(pointer) == 15);
  tree->deactivate_all(SparseLayout::root);
  CHECK(active(pointer) == 0);
}

TEST_CASE_METHOD(MaskedGrid, "a leaf that is added later shares the active cells") {
  view.write(Cell{5, 7}, 0, 1);
  const Layout::NodeId later = layout.add_leaf(cells, DType::i16);
  tree->extend(layout);
  const FieldView added = view_of(tree, device, layout, {later});
  added.fill(std::array<Bits, 1>{8});
  CHECK(added.read(Cell{5, 7}, 0) == 8);
  CHECK(added.read(Cell{5, 8}, 0) == 0);
  CHECK(view.read(Cell{5, 7}, 0) == 1);
}

TEST_CASE_METHOD(MaskedGrid, "any allocation of a tree keeps all of it alive") {
  const std::weak_ptr<Tree> watched = tree;
  std::shared_ptr<Allocation> handle = tree->allocations().front();
  CHECK(&Tree::of_handle(reinterpret_cast<Slot>(handle->address())) == tree.get());
  view = {};
  tree.reset();
  CHECK_FALSE(watched.expired());
  handle.reset();
  CHECK(watched.expired());
}

TEST_CASE_METHOD(MaskedGrid, "several threads may write a sparse field from the host") {
  on_threads(6, [&](int thread) {
    for (std::int64_t j = 0; j < 15; ++j) {
      for (std::int64_t i = thread; i < 12; i += 6) view.write(Cell{i, j}, 0, 1);
    }
  });
  CHECK(std::ranges::count(contents(), 1) == 180);
  CHECK(active(pointer) == 15);
}

TEST_CASE("a write past a list's end makes every cell before it active") {
  Layout layout;
  const auto list = layout.add_dynamic(layout.add_pointer(Layout::root, Axes{{0, 3}}), {1, 100}, 4);
  const auto leaf = layout.add_leaf(list, DType::i32);
  const auto device = cpu::CpuDevice::create({});
  const auto tree = Tree::create(device, describe(layout));
  const FieldView view = view_of(tree, device, layout, {leaf});
  view.write(Cell{2, 9}, 0, 7);
  view.write(Cell{2, 1}, 0, 7);
  std::set<Cell> expected;
  for (std::int64_t j = 0; j < 10; ++j) expected.insert({2, j});
  CHECK(active_cells(*tree, tree->layout().node_of(list)) == expected);
}

}  // namespace taichi_lite::sparse
