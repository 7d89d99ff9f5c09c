// Where a tree with pointer, bitmasked or dynamic nodes keeps its fields, and what is active.
//
// Each pointer node has a pool of numbered blocks, and an active cell of it holds the number of the
// block with its contents. Each node numbers its cells by their *position*:
//
//   position = container * cells in a container + the cell's row-major number in its container
//
// The container is the parent's position, or the block's number where the parent is a pointer. All
// memory is in *columns*, which are flat arrays with an item for each position or for each block.
// In `pointer(i, 100).dense(i, 8).place(x)`, with block 5 in cell 2 of the pointer's table, `x[19]`
// is item 5 * 8 + 3 of the dense node's column.
//
// What is inactive holds zeros, so a read never asks whether a cell is active.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "taichi_lite/runtime/layout.h"
#include "taichi_lite/runtime/placement.h"

namespace taichi_lite::sparse {

// A cell of a pointer's table holds a block's number if it is active, and otherwise:
//
//   0         nothing
//   -number   a block that this launch has released. It is zeroed, and the cell takes it back if it
//             is activated again, so a pool never needs more blocks than there are cells.
//   locked    one thread is activating or deactivating the cell
inline constexpr std::int32_t locked = std::numeric_limits<std::int32_t>::min();

// Reads of inactive cells go to the first block of a pool, which nothing writes. Writes that must
// not or cannot activate go to the second, which nothing reads.
inline constexpr std::int32_t zero_block = 0;
inline constexpr std::int32_t discard_block = 1;
inline constexpr std::int32_t first_block = 2;

// The bits of a block's state.
inline constexpr std::uint8_t block_is_active = 1;
inline constexpr std::uint8_t block_is_listed = 2;  // among those that the launch has released

// A mask has a byte for each cell, so that activating one is a plain store.
inline constexpr std::uint8_t cell_is_active = 1;
inline constexpr std::uint8_t cell_was_active =
    2;  // inactive, but a write may have raced with that

// The i32 counters of a pool. None of them counts the first two blocks.
enum class Counter : std::uint8_t {
  used,       // blocks that have been handed out, the free ones included
  room,       // blocks that have memory
  free,       // entries of `Role::free_blocks`
  released,   // entries of `Role::released_blocks`
  exhausted,  // on a GPU, nonzero once an activation has found no room
};

inline constexpr int none = -1;

// A dynamic node is one or more pointers along its axis, and then a `list` whose containers are the
// chunks.
enum class Kind : std::uint8_t { dense, pointer, bitmasked, list };

enum class Role : std::uint8_t {
  counters,  // see `counter_index`
  // An item for each position.
  data,           // the scalars that are placed at a node, side by side
  table,          // i32
  mask,           // u8
  mask_snapshot,  // u8: the mask as it was when a loop that changes it began
  lengths,        // i32, for each position of a list's head
  // An item for each block.
  owner,            // the position of the pointer's cell that holds the block
  state,            // u8
  block_snapshot,   // i32: how many of the block's cells such a loop visits, if it is a chunk
  free_blocks,      // i32: a stack
  released_blocks,  // i32
};
inline constexpr std::size_t role_count = static_cast<std::size_t>(Role::released_blocks) + 1;

struct Column {
  Role role = Role::data;
  int node = 0;
  int pool = none;         // the pointer node whose blocks it grows with
  std::int64_t items = 1;  // for each block, or in all if there is no pool
  std::int64_t item_bytes = 1;

  [[nodiscard]] std::int64_t block_bytes() const { return items * item_bytes; }
  // Whether it is part of what the cells above it contain, and so is zeroed with them.
  [[nodiscard]] bool is_contents() const {
    return role == Role::data || role == Role::table || role == Role::mask || role == Role::lengths;
  }
};

struct Node {
  Kind kind = Kind::dense;
  int parent = none;
  std::vector<Layout::Axis> axes;  // of one container, the last of which is contiguous
  // Of a list: the node that has one list in each cell, and their greatest length.
  int head = none;
  std::int64_t max_length = 0;

  // These follow from the above.
  std::vector<Layout::Axis> shape = {};  // of all its cells, in order of the axes' numbers
  std::int64_t container_cells = 1;
  int pool = none;               // the nearest pointer above
  std::int64_t block_cells = 1;  // in one block of that pool, or in all if there is none
  bool starts_lists = false;     // it is the first pointer of a dynamic node
  std::array<int, role_count> columns = {};  // for each role that it has

  [[nodiscard]] std::size_t rank() const { return shape.size(); }
  // Which of a cell's indices is the one on this axis. It is `rank()` if there is none.
  [[nodiscard]] std::size_t index_of(int axis_number) const;
};

// A cell's indices, which count from 0, as the host's integers or as the IR's values.
template <typename Index>
using Indices = std::array<Index, Layout::max_axes>;

// A cell as its parent's indices and its number in its container.
template <typename Index>
struct Split {
  Indices<Index> parent;
  Index cell;
};

// What the host computes indices with.
struct HostMath {
  static std::int64_t constant(std::int64_t value) { return value; }
  static std::int64_t quotient(std::int64_t value, std::int64_t by) { return value / by; }
  static std::int64_t remainder(std::int64_t value, std::int64_t by) { return value % by; }
  static std::int64_t scale_add(std::int64_t value, std::int64_t factor, std::int64_t addend) {
    return (value * factor) + addend;
  }
};

class SparseLayout {
 public:
  static constexpr int root = 0;  // a single cell

  // Takes in the nodes that `layout` has gained since the last call, and leaves the others where
  // they are. Throws an Error of kind `out_of_memory` if a size exceeds 63 bits.
  void extend(const Layout& layout);

  // For a layout that was stored: these add what `nodes()` and the data columns give, in order.
  // They throw an Error of kind `argument` for what `extend` would not have made.
  int add_node(Node made);
  int add_data_column(int number, std::int64_t item_bytes);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Node& node(int number) const {
    return nodes_.at(static_cast<std::size_t>(number));
  }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] const Column& column(int number) const {
    return columns_.at(static_cast<std::size_t>(number));
  }
  // The column of a role other than `data`, which the node has. The root has the counters.
  [[nodiscard]] int column_of(int number, Role role) const {
    return node(number).columns[static_cast<std::size_t>(role)];
  }
  [[nodiscard]] static std::int64_t counter_index(int pool, Counter counter) {
    return (pool * counters_per_node) + static_cast<int>(counter);
  }

  // The node that stands for one of the Layout's. For a leaf, it is the one whose cells hold it.
  [[nodiscard]] int node_of(Layout::NodeId id) const;
  // The column of a leaf below a sparse node, and where the leaf lies in that: one axis, whose
  // index is the position.
  [[nodiscard]] int column_of_leaf(Layout::NodeId leaf) const;
  [[nodiscard]] Placement placement_of_leaf(Layout::NodeId leaf) const;

  // These take the number of a node.
  //
  // From the root's child down to the node.
  [[nodiscard]] std::vector<int> path_to(int number) const;
  [[nodiscard]] bool is_at_or_below(int number, int ancestor) const;
  // The nearest node at or above this one that is not dense, or `none`. A cell is active if its
  // cell of that node is.
  [[nodiscard]] int nearest_sparse(int number) const;
  // The first of the nodes that a dynamic node consists of. Any other node is its own.
  [[nodiscard]] int top_of(int number) const;

  // Upper bounds, which decide the types in generated code. They count the first two blocks.
  [[nodiscard]] std::int64_t most_blocks(int pool) const;
  [[nodiscard]] std::int64_t most_items(const Column& of) const;
  [[nodiscard]] std::int64_t most_positions(int number) const;
  // i32 or i64.
  [[nodiscard]] DType position_type(int number) const;

  // The formula between indices and cells, in both directions. `math` has `constant(k)`,
  // `quotient(a, k)`, `remainder(a, k)` and `scale_add(a, k, b)`, which is `a * k + b`.
  template <typename Math, typename Index>
  Split<Index> split(const Math& math, int number, const Indices<Index>& indices) const {
    const Node& child = node(number);
    const Node& parent = node(child.parent);
    Split<Index> result{{}, math.constant(0)};
    for (std::size_t k = 0; k < parent.rank(); ++k) {
      result.parent[k] = indices[child.index_of(parent.shape[k].number)];
    }
    for (const Layout::Axis& axis : child.axes) {
      Index index = indices[child.index_of(axis.number)];
      if (const std::size_t k = parent.index_of(axis.number); k < parent.rank()) {
        result.parent[k] = math.quotient(index, axis.extent);
        index = math.remainder(index, axis.extent);
      }
      result.cell = math.scale_add(result.cell, axis.extent, index);
    }
    return result;
  }

  template <typename Math, typename Index>
  Indices<Index> join(const Math& math, int number, Split<Index> parts) const {
    const Node& child = node(number);
    const Node& parent = node(child.parent);
    Indices<Index> indices{};
    for (std::size_t k = 0; k < child.rank(); ++k) {
      const std::size_t above = parent.index_of(child.shape[k].number);
      indices[k] = above < parent.rank() ? parts.parent[above] : math.constant(0);
    }
    for (std::size_t k = child.axes.size(); k-- > 0;) {
      const auto [axis, extent] = child.axes[k];
      Index& index = indices[child.index_of(axis)];
      index =
          math.scale_add(index, extent, k == 0 ? parts.cell : math.remainder(parts.cell, extent));
      parts.cell = math.quotient(parts.cell, extent);
    }
    return indices;
  }

  // Which item of a pointer's table is the cell at this position. That is the position itself,
  // except that the first chunks of all the lists in a block lie together, then the second chunks,
  // and so on. Most lists are far shorter than they may be, so most of such a table is then never
  // touched.
  template <typename Math, typename Index>
  Index table_item(const Math& math, int pointer, Index position) const {
    const Node& cells = node(pointer);
    const std::int64_t lists = cells.block_cells / cells.container_cells;
    if (!cells.starts_lists || lists == 1) return position;
    Index list = math.quotient(position, cells.container_cells);
    Index chunk = math.remainder(position, cells.container_cells);
    if (cells.pool != none) {
      chunk = math.scale_add(math.quotient(list, lists), cells.container_cells, chunk);
      list = math.remainder(list, lists);
    }
    return math.scale_add(chunk, lists, list);
  }

 private:
  // Each pool's counters have a cache line to themselves.
  static constexpr std::int64_t counters_per_node = 16;

  struct Origin {
    int node = root;
    int column = none;  // of a leaf
    std::int64_t offset = 0;
  };

  void add_root();
  void add_column(Role role, int number, int keyed_by, std::int64_t item_bytes);
  int add_dynamic(int parent, Layout::Axis axis, std::int64_t chunk_size);
  int contents_of(int number);
  void place_leaves(const Layout& layout, Layout::NodeId first);
  [[nodiscard]] std::int64_t cell_count(int number) const;

  std::vector<Node> nodes_;  // parents come before their children
  std::vector<Column> columns_;
  std::vector<Origin> origins_;  // for each node of the Layout
};

}  // namespace taichi_lite::sparse
