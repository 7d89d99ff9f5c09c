// The active cells of one node as bytes. They go by their indices, and so say nothing of the blocks
// that one process happens to keep them in.
//
// The bytes are runs of cells that follow one another in a block. A run is the indices of its first
// cell and its number of cells, as i64s, and then the chosen scalars of each cell.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::sparse {

// One scalar of each item of a data column.
struct ColumnScalar {
  int column = 0;
  std::int64_t offset = 0;
  DType dtype = DType::f32;

  auto operator<=>(const ColumnScalar&) const = default;
};

// How many indices a node's cells have on each axis. A list's last chunk may reach further.
std::vector<std::int64_t> index_extents(const SparseLayout& layout, int number);

// The node is at or below a sparse one, and the scalars lie in its own columns. Each keeps
// only the bits of its mask.
std::string store_cells(Tree& tree, int node, std::span<const ColumnScalar> scalars,
                        std::span<const Bits> masks);
// Activates the cells and sets their scalars. Any bytes are safe: it gives false, with some of the
// cells restored, unless they are runs of this node. Throws an Error of kind `out_of_memory`.
[[nodiscard]] bool restore_cells(Tree& tree, int node, std::span<const ColumnScalar> scalars,
                                 std::string_view bytes);

}  // namespace taichi_lite::sparse
