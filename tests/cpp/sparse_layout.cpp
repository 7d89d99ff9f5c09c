// The nodes and columns that a layout with sparse nodes comes to.
#include "sparse_testing.h"
#include "taichi_lite/runtime/error.h"
#include "testing.h"

namespace taichi_lite::sparse {
namespace {

struct Math {
  static std::int64_t constant(std::int64_t value) { return value; }
  static std::int64_t quotient(std::int64_t value, std::int64_t by) { return value / by; }
  static std::int64_t remainder(std::int64_t value, std::int64_t by) { return value % by; }
  static std::int64_t scale_add(std::int64_t value, std::int64_t factor, std::int64_t addend) {
    return (value * factor) + addend;
  }
};

}  // namespace

TEST_CASE("the leaves of a sparse node share a column that grows with the nearest pointer") {
  Layout layout;
  const auto outer = layout.add_pointer(Layout::root, Axes{{0, 10}});
  const auto inner = layout.add_pointer(outer, Axes{{0, 6}});
  const auto cells = layout.add_dense(layout.add_bitmasked(inner, Axes{{0, 3}}), Axes{{1, 5}});
  const auto small = layout.add_leaf(cells, DType::i8);
  const auto large = layout.add_leaf(cells, DType::f64);
  const auto last = layout.add_leaf(cells, DType::i16);
  const SparseLayout sparse = describe(layout);

  const Column& data = sparse.column(sparse.column_of_leaf(small));
  CHECK(sparse.column_of_leaf(last) == sparse.column_of_leaf(small));
  CHECK(data.pool == sparse.node_of(inner));
  CHECK(data.items == 15);
  CHECK(data.item_bytes == 24);
  CHECK(sparse.placement_of_leaf(large).offset == 8);
  CHECK(sparse.placement_of_leaf(last).offset == 16);
  CHECK(sparse.most_items(data) == (60 + first_block) * 15);
  CHECK(sparse.column(sparse.column_of(sparse.node_of(inner), Role::table)).pool ==
        sparse.node_of(outer));
  CHECK(sparse.column(sparse.column_of(sparse.node_of(outer), Role::table)).pool == none);
  CHECK(sparse.node(sparse.nearest_sparse(sparse.node_of(cells))).kind == Kind::bitmasked);
}

TEST_CASE("indices split into a parent's and a cell, and join again") {
  Layout layout;
  const auto pointer = layout.add_pointer(Layout::root, Axes{{1, 3}});
  const auto cells = layout.add_dense(pointer, Axes{{1, 5}, {0, 7}});
  const SparseLayout sparse = describe(layout);
  for (std::int64_t i = 0; i < 7; ++i) {
    for (std::int64_t j = 0; j < 15; ++j) {
      const Indices<std::int64_t> indices = {i, j};
      const auto parts = sparse.split(Math{}, sparse.node_of(cells), indices);
      CHECK(parts.parent[0] == j / 5);
      CHECK(parts.cell == ((j % 5) * 7) + i);
      CHECK(sparse.join(Math{}, sparse.node_of(cells), parts) == indices);
    }
  }
}

TEST_CASE("a long list has tables of tables, which cover its length and stay short") {
  const std::int64_t length = GENERATE(1, 100, 1 << 30);
  Layout layout;
  const auto heads = layout.add_dense(Layout::root, Axes{{0, 1 << 22}});
  const auto list = layout.add_dynamic(heads, {1, length}, 32);
  const SparseLayout sparse = describe(layout);
  const Node& node = sparse.node(sparse.node_of(list));
  CHECK(node.kind == Kind::list);
  CHECK(node.head == sparse.node_of(heads));
  CHECK(node.max_length == length);
  CHECK(node.shape[1].extent >= length);
  const Node& top = sparse.node(sparse.top_of(sparse.node_of(list)));
  CHECK(top.parent == node.head);
  CHECK(top.container_cells <= 16);
}

TEST_CASE("positions are 64-bit only where 32 bits might not do") {
  Layout layout;
  const auto pointer = layout.add_pointer(Layout::root, Axes{{0, 1 << 20}});
  const auto narrow = layout.add_dense(pointer, Axes{{1, 512}});
  const auto wide = layout.add_dense(pointer, Axes{{1, 4096}});
  const SparseLayout sparse = describe(layout);
  CHECK(sparse.position_type(sparse.node_of(narrow)) == DType::i32);
  CHECK(sparse.position_type(sparse.node_of(wide)) == DType::i64);
}

TEST_CASE("extending a sparse layout moves nothing") {
  Layout layout;
  const auto cells = layout.add_dense(layout.add_pointer(Layout::root, Axes{{0, 4}}), Axes{{0, 4}});
  const auto primal = layout.add_leaf(cells, DType::f32);
  SparseLayout sparse = describe(layout);
  const int column = sparse.column_of_leaf(primal);
  const auto gradient = layout.add_leaf(cells, DType::f32);
  sparse.extend(layout);
  CHECK(sparse.column_of_leaf(primal) == column);
  CHECK(sparse.column(column).item_bytes == 4);
  CHECK(sparse.column_of_leaf(gradient) == column + 1);
}

TEST_CASE("a stored sparse layout that is impossible is refused") {
  SparseLayout sparse;
  const int pointer = sparse.add_node({Kind::pointer, SparseLayout::root, {{0, 4}}});
  CHECK_THROWS_AS(sparse.add_node({Kind::dense, 7, {{0, 4}}}), Error);
  CHECK_THROWS_AS(sparse.add_node({Kind::dense, pointer, {{0, 0}}}), Error);
  CHECK_THROWS_AS(sparse.add_node({Kind::dense, pointer, {{0, 2}, {0, 2}}}), Error);
  CHECK_THROWS_AS(sparse.add_node({Kind::list, SparseLayout::root, {{1, 4}}, 0, 4}), Error);
  CHECK_THROWS_AS(sparse.add_data_column(pointer, 4), Error);
  CHECK_THROWS_WITH(sparse.add_node({Kind::dense, pointer, {{0, 1 << 30}, {1, 1 << 30}}}),
                    contains("too large"));
}

}  // namespace taichi_lite::sparse
