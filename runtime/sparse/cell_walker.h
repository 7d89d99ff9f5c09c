// Finds the cells of a sparse tree on the host: one by its indices, or all that are active.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "taichi_lite/runtime/sparse/host_columns.h"

namespace taichi_lite::sparse {

using HostIndices = Indices<std::int64_t>;

// Indices are within their node's shape, and no node given here is a pointer unless that is stated.
class CellWalker {
 public:
  // Takes the first position and the length of a run of cells.
  using RunVisitor = std::function<void(std::int64_t first, std::int64_t count)>;

  explicit CellWalker(HostColumns& columns) : columns_(columns), layout_(columns.layout()) {}

  // The cell's position. If it is inactive, the position holds zeros and must not be written.
  std::int64_t find(int node, const HostIndices& indices);
  // The same, of a cell that is active afterwards. Throws an Error of kind `out_of_memory`.
  std::int64_t activate(int node, const HostIndices& indices);
  HostIndices indices_at(int number, std::int64_t position);

  void for_each_active_run(int number, const RunVisitor& visit);
  // The same with longer runs, which take in the cells that a mask leaves out.
  void for_each_stored_run(int number, const RunVisitor& visit);
  // The node may be a pointer.
  std::int64_t count_active(int node);

 private:
  std::int64_t contents_of(int number, const HostIndices& indices, bool activates);
  std::int64_t position_above(int number, std::int64_t position);
  void lengthen(int list, HostIndices indices, std::int64_t position);
  void for_each_block(int pool, const std::function<void(std::int64_t block)>& visit);

  HostColumns& columns_;
  const SparseLayout& layout_;
};

}  // namespace taichi_lite::sparse
