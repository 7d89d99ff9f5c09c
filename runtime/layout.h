// A tree of nested grids that says where in one allocation each placed scalar lies.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "taichi_lite/runtime/dtype.h"
#include "taichi_lite/runtime/placement.h"

namespace taichi_lite {

// A node is a grid of cells, and a cell holds the node's children one after another. Leaves under
// one node therefore interleave (array of structures), and leaves under sibling nodes do not.
class Layout {
 public:
  using NodeId = int;
  static constexpr NodeId root = 0;  // a single cell
  static constexpr int max_axes = 12;
  static constexpr std::int64_t max_list_length = (std::int64_t{1} << 31) - (1 << 24);

  struct Axis {
    int number = 0;  // 0 for i, 1 for j, and so on
    std::int64_t extent = 1;
  };

  enum class Kind : std::uint8_t { dense, pointer, bitmasked, dynamic, leaf };

  struct Node {
    Kind kind = Kind::dense;
    NodeId parent = root;
    std::vector<Axis> axes;
    DType dtype = DType::u8;      // of a leaf
    std::int64_t chunk_size = 0;  // of a dynamic node: how many cells it should gain at a time
    std::vector<NodeId> children;
  };

  Layout() : nodes_(1) {}

  // Each adds a grid whose last axis is contiguous. An axis that an ancestor has is divided
  // further, but a dynamic node needs one of its own. They throw an Error of kind `argument` for a
  // bad axis or extent.
  NodeId add_dense(NodeId parent, std::span<const Axis> axes);
  NodeId add_pointer(NodeId parent, std::span<const Axis> axes);
  NodeId add_bitmasked(NodeId parent, std::span<const Axis> axes);
  NodeId add_dynamic(NodeId parent, Axis axis, std::int64_t chunk_size);
  NodeId add_leaf(NodeId parent, DType dtype);

  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  [[nodiscard]] const Node& at(NodeId node) const;
  // Whether it or an ancestor is a pointer, bitmasked or dynamic node. Such a node takes no room in
  // the allocation; sparse/sparse_layout.h says where it lies.
  [[nodiscard]] bool is_sparse(NodeId node) const;

  // The extents of the axes on the way to a node, in order of their numbers. A leaf's indices
  // follow the same order.
  [[nodiscard]] std::vector<std::int64_t> extents(NodeId node) const;

  // Both throw an Error of kind `out_of_memory` if a size exceeds 63 bits.
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] Placement placement(NodeId leaf) const;

 private:
  struct Measure {
    std::int64_t cell = 0;  // bytes, like the rest
    std::int64_t total = 0;
    std::int64_t alignment = 1;
    std::int64_t offset = 0;  // within the parent's cell
  };

  NodeId add(Node node);
  NodeId add_grid(Kind kind, NodeId parent, std::span<const Axis> axes);
  [[nodiscard]] std::vector<Measure> measure() const;

  std::vector<Node> nodes_;  // parents come before their children
};

}  // namespace taichi_lite
