// A struct-for on the CPU takes a *tile* at a time: a box of cells whose positions are consecutive,
// usually a whole leaf block. Its lanes run along a *strip*, which is the tile's last few axes.
// With blocks of 4 x 4 x 4 and 8 lanes, a tile has four strips of 4 x 4.
//
// An access at a constant distance from the loop's index lies in the same tile or a neighbouring
// one. Those tiles are found once, and each strip then loads whole vectors from them:
//
//   x[i, j, k + 1]  =>  select(k % 4 == 3, load(next tile + cell + 1 - 4), load(own tile + cell +
//   1))
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "taichi_lite/passes/sparse/tree_walker.h"

namespace taichi_lite::passes {

struct Tile {
  struct Axis {
    std::size_t index;  // which of the node's indices it is
    std::int64_t extent;
    std::int64_t stride = 1;  // in positions
  };

  std::vector<Axis> axes;  // outermost first; none where each iteration takes one cell
  std::size_t first_of_strip = 0;

  // The tile for a loop over this node that may use so many lanes.
  static Tile choose(const sparse::SparseLayout& layout, int node, int lanes);

  [[nodiscard]] std::int64_t cells_from(std::size_t axis) const {
    return axis == axes.size() ? 1 : axes[axis].extent * axes[axis].stride;
  }
  [[nodiscard]] std::int64_t cells() const { return cells_from(0); }
  [[nodiscard]] std::int64_t strip_cells() const { return cells_from(first_of_strip); }
};

// Where a struct-for is, in the graph that is being built.
struct TilePlace {
  sparse::Indices<ir::Value> first{};  // the indices of the tile's first cell, counted from 0
  ir::Value cell = nullptr;            // i32, within the tile
  ir::Values local;                    // the same on each of the tile's axes
};

// The indices of an access, if each is a constant or one of the loop's plus a constant.
class NearbyCell {
 public:
  // `loop` and `indices` belong to the source graph, and count from their origins. Gives nothing
  // unless the node has tiles like the loop's.
  static std::optional<NearbyCell> match(const ir::Node& loop, const Tile& tile,
                                         const sparse::SparseLayout& layout, int node,
                                         std::span<const ir::Value> indices,
                                         std::span<const std::int64_t> origin);

  // Whether all the lanes of a strip lie in one tile, so that `cell` can name them.
  [[nodiscard]] bool stays_together() const;
  [[nodiscard]] TreeCell cell(const TilePlace& place, const IndexMath& math) const;

  // For settled reads. The first finds every tile that the second needs, and needs only
  // `place.first`. `read` loads at a position.
  void find_tiles(TreeWalker& walker, int node, const TilePlace& place) const;
  ir::Value blend(TreeWalker& walker, int node, const TilePlace& place,
                  const std::function<ir::Value(Found)>& read) const;

 private:
  struct Index {
    std::optional<std::size_t> loop_axis;
    std::int64_t distance = 0;  // on an axis of the tile, a multiple of its extent
    // Set where a negative index would wrap around to the middle of a tile. It stands in for those.
    std::optional<std::int64_t> beyond = {};
  };
  // An axis of the tile on which the access lies `rest` cells further on, and so in either of two
  // tiles.
  struct Crossing {
    std::size_t axis;
    std::size_t index;
    std::int64_t rest;
  };

  explicit NearbyCell(const Tile& tile) : tile_(&tile) {}
  [[nodiscard]] ir::Value crosses(const Crossing& crossing, const TilePlace& place,
                                  ir::GraphBuilder& builder) const;
  // With a u1 for each crossing. Its `within` leaves the place's own cell out.
  [[nodiscard]] TreeCell cell_given(const ir::Values& crossed, const TilePlace& place,
                                    const IndexMath& math) const;
  Found first_in_strip(TreeWalker& walker, int node, const TilePlace& place,
                       ir::Values crossed) const;

  const Tile* tile_;
  std::vector<Index> indices_;
  std::vector<Crossing> crossings_;  // innermost first
};

}  // namespace taichi_lite::passes
