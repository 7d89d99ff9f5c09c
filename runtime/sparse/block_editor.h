// Hands out and takes back the blocks of a tree's pools. The host does it here, and so do kernels
// on the CPU. passes/sparse/gpu_blocks.h follows the same protocol on a GPU.
#pragma once

#include <cstdint>

#include "taichi_lite/runtime/sparse/host_columns.h"

namespace taichi_lite::sparse {

class BlockEditor {
 public:
  explicit BlockEditor(HostColumns& columns) : columns_(columns), layout_(columns.layout()) {}

  // Any number of threads may call these two at once. Each locks the pointer's cell while it
  // changes that, so no thread takes a block that it would then have to return.
  //
  // Activates the cell at this position and gives its block. A cell within one of the first two
  // blocks gives `discard_block`. Throws an Error of kind `out_of_memory`, and then changes
  // nothing.
  std::int32_t claim(int pointer, std::int64_t position);
  // Deactivates the cell and all below it. Its block is not free before the next `collect`, since
  // other threads may still be using it.
  void release(int pointer, std::int64_t position);

  // Zeroes the cells that are marked `cell_was_active`. A kernel does that itself unless it stops.
  void zero_raced_cells();
  // Frees the blocks that have been released and not claimed again.
  void collect(bool zero_again);
  // Deactivates every cell of the sparse nodes at and below this one. No block awaits `collect`.
  void deactivate_all(int node);

 private:
  std::int32_t take_block(int pool);
  void zero_items(int number, std::int64_t first, std::int64_t count);
  void zero_masked_cell(int masked, std::int64_t position);
  void zero_block_contents(int pool, std::int32_t block);
  void collect_pool(int pool, bool zero_again);
  void zero_table(int pointer);

  HostColumns& columns_;
  const SparseLayout& layout_;
};

}  // namespace taichi_lite::sparse
