#include "taichi_lite/runtime/sparse/sparse_layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::sparse {
namespace {

// No machine has more memory, so counts of cells and bytes stop here and never overflow.
constexpr std::int64_t beyond_memory = std::int64_t{1} << 46;
constexpr std::int64_t largest_i32 = std::numeric_limits<std::int32_t>::max();
constexpr int most_nodes = 1024;
// The spare bit leaves room for the distance to a neighbouring cell.
constexpr std::int64_t narrow_position_limit = std::int64_t{1} << 30;

// A list's chunk is about as long as the program asks for, within these bounds.
constexpr std::int64_t shortest_chunk = 4;
constexpr std::int64_t longest_chunk = 1024;
// Each list has a table of its chunks, even while it is empty. Where those would together pass
// a budget of entries, a list has a short table of tables instead. Outside any pool, the entries
// that no list has come to lie in pages that are never touched, so the budget is larger there.
constexpr std::int64_t budget_in_pool = std::int64_t{1} << 22;
constexpr std::int64_t budget_outside_pool = std::int64_t{1} << 26;
constexpr std::int64_t long_table = std::int64_t{1} << 20;
constexpr std::int64_t short_table = 8;
constexpr std::int64_t inner_table = 16;

std::int64_t capped_product(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? beyond_memory
                                                       : std::min(product, beyond_memory);
}

std::int64_t exact_product(std::int64_t left, std::int64_t right, std::int64_t limit) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product) || product >= limit) {
    throw Error(ErrorKind::out_of_memory,
                "the shape is too large: one block of a sparse tree would fit in no machine's "
                "memory; put a pointer node above it");
  }
  return product;
}

std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

void require(bool holds) {
  if (!holds) throw Error(ErrorKind::argument, "a sparse tree's layout is impossible");
}

}  // namespace

std::size_t Node::index_of(int axis_number) const {
  return static_cast<std::size_t>(std::ranges::find(shape, axis_number, &Layout::Axis::number) -
                                  shape.begin());
}

void SparseLayout::add_root() {
  if (!nodes_.empty()) return;
  nodes_.emplace_back();
  columns_.push_back({Role::counters, root, none, most_nodes * counters_per_node, 4});
}

// A column that is keyed by a pointer's blocks has `none` for `keyed_by`.
void SparseLayout::add_column(Role role, int number, int keyed_by, std::int64_t item_bytes) {
  Column made{role, number, number, 1, item_bytes};
  if (keyed_by != none)
    made = {role, number, node(keyed_by).pool, node(keyed_by).block_cells, item_bytes};
  std::ignore = exact_product(made.items, item_bytes, beyond_memory);
  nodes_[static_cast<std::size_t>(number)].columns[static_cast<std::size_t>(role)] =
      static_cast<int>(columns_.size());
  columns_.push_back(made);
}

int SparseLayout::add_node(Node made) {
  add_root();
  const int number = static_cast<int>(nodes_.size());
  if (number == most_nodes) {
    throw Error(ErrorKind::argument,
                concatenate("a sparse tree has fewer than ", most_nodes, " nodes"));
  }
  require(made.parent >= 0 && made.parent < number);
  const Node& parent = node(made.parent);
  made.shape = parent.shape;
  made.columns = {};
  made.starts_lists = false;
  made.container_cells = 1;
  for (const Layout::Axis& axis : made.axes) {
    require(axis.number >= 0 && axis.number < Layout::max_axes && axis.extent > 0 &&
            std::ranges::count(made.axes, axis.number, &Layout::Axis::number) == 1);
    if (made.index_of(axis.number) == made.rank()) made.shape.push_back({axis.number, 1});
    std::int64_t& extent = made.shape[made.index_of(axis.number)].extent;
    extent = exact_product(extent, axis.extent, std::int64_t{1} << 62);
    made.container_cells = exact_product(made.container_cells, axis.extent, beyond_memory);
  }
  std::ranges::sort(made.shape, {}, &Layout::Axis::number);
  const bool starts_block = parent.kind == Kind::pointer;
  made.pool = starts_block ? made.parent : parent.pool;
  made.block_cells =
      exact_product(starts_block ? 1 : parent.block_cells, made.container_cells, beyond_memory);
  if (made.kind == Kind::list) {
    require(starts_block && made.axes.size() == 1 && made.head >= 0 && made.head < made.parent &&
            is_at_or_below(made.parent, made.head) && node(made.head).kind != Kind::pointer &&
            node(made.head).rank() + 1 == made.rank() && made.max_length > 0 &&
            made.max_length <=
                std::min(largest_i32, made.shape[made.index_of(made.axes[0].number)].extent));
  }
  const Node& added = nodes_.emplace_back(std::move(made));

  if (added.kind == Kind::pointer) {
    add_column(Role::table, number, number, 4);
    add_column(Role::owner, number, none, byte_size(position_type(number)));
    add_column(Role::state, number, none, 1);
    for (const Role role : {Role::block_snapshot, Role::free_blocks, Role::released_blocks}) {
      add_column(role, number, none, 4);
    }
  } else if (added.kind == Kind::bitmasked) {
    add_column(Role::mask, number, number, 1);
    add_column(Role::mask_snapshot, number, number, 1);
  } else if (added.kind == Kind::list) {
    add_column(Role::lengths, number, added.head, 4);
    nodes_[static_cast<std::size_t>(top_of(number))].starts_lists = true;
  }
  return number;
}

int SparseLayout::add_data_column(int number, std::int64_t item_bytes) {
  require(number > root && number < std::ssize(nodes_) && node(number).kind != Kind::pointer &&
          item_bytes > 0);
  add_column(Role::data, number, number, item_bytes);
  return static_cast<int>(columns_.size()) - 1;
}

// Leaves and lists go by positions. A pointer's blocks get theirs from a dense node with no axes.
int SparseLayout::contents_of(int number) {
  if (node(number).kind != Kind::pointer) return number;
  for (int child = number + 1; child < std::ssize(nodes_); ++child) {
    const Node& known = node(child);
    if (known.parent == number && known.kind == Kind::dense && known.axes.empty()) return child;
  }
  return add_node({Kind::dense, number, {}});
}

int SparseLayout::add_dynamic(int parent, Layout::Axis axis, std::int64_t chunk_size) {
  const int head = contents_of(parent);
  const std::int64_t wanted =
      std::clamp(std::min(chunk_size, axis.extent), shortest_chunk, longest_chunk);
  const auto chunk = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(wanted)));
  const std::int64_t budget = node(head).pool == none ? budget_outside_pool : budget_in_pool;
  const std::int64_t longest_table = std::clamp(budget / cell_count(head), short_table, long_table);
  std::int64_t entries = round_up(axis.extent, chunk) / chunk;
  int inner_tables = 0;
  for (; entries > longest_table; ++inner_tables)
    entries = round_up(entries, inner_table) / inner_table;
  int last = add_node({Kind::pointer, head, {{axis.number, entries}}});
  for (; inner_tables > 0; --inner_tables) {
    last = add_node({Kind::pointer, last, {{axis.number, inner_table}}});
  }
  return add_node({Kind::list, last, {{axis.number, chunk}}, head, axis.extent});
}

// The leaves of one parent share a column, each at its natural alignment.
void SparseLayout::place_leaves(const Layout& layout, Layout::NodeId first) {
  std::map<Layout::NodeId, std::vector<Layout::NodeId>> by_parent;
  for (Layout::NodeId id = first; id < layout.size(); ++id) {
    if (layout.at(id).kind == Layout::Kind::leaf && layout.is_sparse(id)) {
      by_parent[layout.at(id).parent].push_back(id);
    }
  }
  for (const auto& [parent, leaves] : by_parent) {
    const int holder = contents_of(node_of(parent));
    std::int64_t bytes = 0;
    std::int64_t alignment = 1;
    for (const Layout::NodeId leaf : leaves) {
      const std::int64_t size = byte_size(layout.at(leaf).dtype);
      bytes = round_up(bytes, size);
      origins_[static_cast<std::size_t>(leaf)] = {holder, static_cast<int>(columns_.size()), bytes};
      bytes += size;
      alignment = std::max(alignment, size);
    }
    add_data_column(holder, round_up(bytes, alignment));
  }
}

void SparseLayout::extend(const Layout& layout) {
  add_root();
  if (origins_.empty()) origins_.emplace_back();
  const auto first = static_cast<Layout::NodeId>(origins_.size());
  for (Layout::NodeId id = first; id < layout.size(); ++id) {
    const Layout::Node& given = layout.at(id);
    int number = node_of(given.parent);
    switch (given.kind) {
      case Layout::Kind::dense: number = add_node({Kind::dense, number, given.axes}); break;
      case Layout::Kind::pointer: number = add_node({Kind::pointer, number, given.axes}); break;
      case Layout::Kind::bitmasked: number = add_node({Kind::bitmasked, number, given.axes}); break;
      case Layout::Kind::dynamic:
        number = add_dynamic(number, given.axes.front(), given.chunk_size);
        break;
      case Layout::Kind::leaf: break;
    }
    origins_.push_back({number});
  }
  place_leaves(layout, first);
}

int SparseLayout::node_of(Layout::NodeId id) const {
  return origins_.at(static_cast<std::size_t>(id)).node;
}

int SparseLayout::column_of_leaf(Layout::NodeId leaf) const {
  const int number = origins_.at(static_cast<std::size_t>(leaf)).column;
  expect(number != none, "only a leaf below a sparse node has a column");
  return number;
}

Placement SparseLayout::placement_of_leaf(Layout::NodeId leaf) const {
  const Column& data = column(column_of_leaf(leaf));
  return {origins_[static_cast<std::size_t>(leaf)].offset,
          {{.extent = most_items(data), .stride = data.item_bytes}}};
}

std::vector<int> SparseLayout::path_to(int number) const {
  std::vector<int> path;
  for (; number != root; number = node(number).parent) path.push_back(number);
  std::ranges::reverse(path);
  return path;
}

bool SparseLayout::is_at_or_below(int number, int ancestor) const {
  while (number > ancestor) number = node(number).parent;
  return number == ancestor;
}

int SparseLayout::nearest_sparse(int number) const {
  while (number != none && node(number).kind == Kind::dense) number = node(number).parent;
  return number;
}

int SparseLayout::top_of(int number) const {
  if (node(number).kind != Kind::list) return number;
  const int head = node(number).head;
  while (node(number).parent != head) number = node(number).parent;
  return number;
}

std::int64_t SparseLayout::cell_count(int number) const {
  std::int64_t count = 1;
  for (const Layout::Axis& axis : node(number).shape) count = capped_product(count, axis.extent);
  return count;
}

std::int64_t SparseLayout::most_blocks(int pool) const {
  return pool == none ? 1 : std::min(cell_count(pool) + first_block, largest_i32);
}

std::int64_t SparseLayout::most_items(const Column& of) const {
  return std::min(capped_product(most_blocks(of.pool), of.items), beyond_memory / of.item_bytes);
}

std::int64_t SparseLayout::most_positions(int number) const {
  return capped_product(most_blocks(node(number).pool), node(number).block_cells);
}

DType SparseLayout::position_type(int number) const {
  return most_positions(number) < narrow_position_limit ? DType::i32 : DType::i64;
}

}  // namespace taichi_lite::sparse
