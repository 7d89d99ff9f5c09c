// A sparse tree in a manifest, and the layout that it stands for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "taichi_lite/runtime/sparse/stored_cells.h"

namespace taichi_lite::aot {

struct TreeRecord {
  // What a load activates in one node, and the scalars that it sets there.
  struct Contents {
    int node = 0;
    std::vector<sparse::ColumnScalar> scalars;
    std::string file;  // as `sparse::store_cells` writes it
  };

  // Of both, the file has only what does not follow from the rest.
  std::vector<sparse::Node> nodes;  // without the root, so the first is node 1
  std::vector<sparse::Column> columns;
  std::vector<Contents> contents;
};

TreeRecord record_of(const sparse::SparseLayout& layout);
// Throws as `require` does, unless the nodes are possible and have exactly the recorded columns.
sparse::SparseLayout layout_of(const TreeRecord& record);

}  // namespace taichi_lite::aot
