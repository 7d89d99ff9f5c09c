#include "taichi_lite/runtime/module/tree_record.h"

#include <algorithm>
#include <stdexcept>

#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/module/manifest_checks.h"

namespace taichi_lite::aot {
namespace {

using sparse::Kind;
using sparse::SparseLayout;

// A block's columns then add up to less than 2^63 bytes.
constexpr std::size_t most_columns = std::size_t{1} << 16;
constexpr std::string_view impossible = "a sparse tree's layout is impossible";

// Only pointers along its own axis stand between a list and its head.
void check_list(const SparseLayout& layout, const sparse::Node& list) {
  const int axis = list.axes.front().number;
  const sparse::Node& head = layout.node(list.head);
  require(head.index_of(axis) == head.rank(), impossible);
  for (int above = list.parent; above != list.head; above = layout.node(above).parent) {
    const sparse::Node& table = layout.node(above);
    require(table.kind == Kind::pointer && table.axes.size() == 1 && table.axes[0].number == axis,
            impossible);
  }
}

// A node brings its own columns, so adding each just before its first column gives them the order
// that they were saved in.
SparseLayout replay(const TreeRecord& record) {
  SparseLayout layout;
  auto next = record.nodes.begin();
  const auto add_nodes_through = [&](std::int64_t last) {
    for (; next != record.nodes.end() && next - record.nodes.begin() < last; ++next) {
      const sparse::Node& added = layout.node(layout.add_node(*next));
      if (added.kind == Kind::list) check_list(layout, added);
    }
  };
  for (const sparse::Column& column : record.columns) {
    add_nodes_through(column.node);
    if (column.role != sparse::Role::data) continue;
    layout.add_data_column(column.node, column.item_bytes);
    require(layout.nearest_sparse(column.node) != sparse::none, impossible);
  }
  add_nodes_through(std::ssize(record.nodes));
  return layout;
}

}  // namespace

TreeRecord record_of(const SparseLayout& layout) {
  return {{layout.nodes().begin() + 1, layout.nodes().end()}, layout.columns()};
}

SparseLayout layout_of(const TreeRecord& record) {
  require(!record.nodes.empty() && record.columns.size() <= most_columns, impossible);
  SparseLayout layout;
  try {
    layout = replay(record);
  } catch (const Error& error) {
    throw std::invalid_argument(error.what());
  }
  const auto is_same = [](const sparse::Column& left, const sparse::Column& right) {
    return left.role == right.role && left.node == right.node && left.items == right.items &&
           left.item_bytes == right.item_bytes;
  };
  require(std::ranges::equal(layout.columns(), record.columns, is_same),
          "a sparse tree's columns do not match its nodes");
  return layout;
}

}  // namespace taichi_lite::aot
