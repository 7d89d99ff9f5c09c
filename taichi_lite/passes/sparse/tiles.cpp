#include "taichi_lite/passes/sparse/tiles.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "taichi_lite/analysis/linear_form.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;
using sparse::SparseLayout;

// With fewer cells, lanes do better across blocks than within one.
constexpr std::int64_t smallest_tile = 4;
// A tile is the least that a thread takes. One of a single axis has no neighbours worth keeping.
constexpr std::int64_t largest_tile = 1024;
constexpr std::int64_t largest_row = 256;
// A tree with no pointers is cut into at least this many, unless that makes them shorter than this.
constexpr std::int64_t fewest_tiles = 64;
constexpr std::int64_t short_row = 16;
// Each doubles the tiles that an access may lie in.
constexpr std::size_t most_crossings = 4;

// The largest box of a node's cells whose positions are consecutive, outermost axis first. A mask
// is either the same for all of it, or has a byte for each cell.
std::vector<Tile::Axis> consecutive_axes(const SparseLayout& layout, int number) {
  std::vector<Tile::Axis> axes;
  std::int64_t stride = 1;
  for (int above = number; above != SparseLayout::root; above = layout.node(above).parent) {
    const sparse::Node& node = layout.node(above);
    if (node.kind == Kind::pointer || (node.kind != Kind::dense && !axes.empty())) break;
    for (const auto [axis, extent] : std::views::reverse(node.axes)) {
      if (extent == 1) continue;
      const std::size_t index = layout.node(number).index_of(axis);
      if (std::ranges::count(axes, index, &Tile::Axis::index) > 0) return axes;
      axes.insert(axes.begin(), {index, extent, stride});
      stride *= extent;
    }
  }
  return axes;
}

std::int64_t floored_remainder(std::int64_t value, std::int64_t by) {
  return ((value % by) + by) % by;
}

}  // namespace

Tile Tile::choose(const SparseLayout& layout, int node, int lanes) {
  Tile tile{consecutive_axes(layout, node)};
  std::int64_t limit = tile.axes.size() > 1 ? largest_tile : largest_row;
  if (const sparse::Node& cells = layout.node(node); cells.pool == sparse::none) {
    limit = std::clamp(cells.block_cells / fewest_tiles, short_row, limit);
  }
  while (tile.cells() > limit) {
    Axis& outermost = tile.axes.front();
    std::int64_t part = std::max<std::int64_t>(limit / outermost.stride, 1);
    while (outermost.extent % part != 0) --part;
    outermost.extent = part;
    if (part == 1) tile.axes.erase(tile.axes.begin());
  }
  if (tile.cells() < smallest_tile) return {};
  tile.first_of_strip = tile.axes.size() - 1;
  while (tile.first_of_strip > 0 && tile.strip_cells() < lanes) --tile.first_of_strip;
  return tile;
}

std::optional<NearbyCell> NearbyCell::match(const Node& loop, const Tile& tile,
                                            const SparseLayout& layout, int node,
                                            std::span<const Value> indices,
                                            std::span<const std::int64_t> origin) {
  NearbyCell nearby(tile);
  const Values& loop_indices = Parallel(loop).indices();
  for (std::size_t k = 0; k < indices.size(); ++k) {
    const analysis::LinearForm form =
        analysis::linear_form(indices[k], std::max(32, bit_width(indices[k]->dtype())));
    Index& index = nearby.indices_.emplace_back(Index{.distance = form.constant - origin[k]});
    if (form.terms.empty()) continue;
    const auto axis = std::ranges::find(loop_indices, form.terms[0].first);
    if (form.terms.size() > 1 || form.terms[0].second != 1 || axis == loop_indices.end())
      return std::nullopt;
    index.loop_axis = static_cast<std::size_t>(axis - loop_indices.begin());
    index.distance += Parallel(loop).begin(*index.loop_axis)->integer().value_or(0);
  }

  const std::vector<Tile::Axis> own = consecutive_axes(layout, node);
  if (own.size() < tile.axes.size()) return std::nullopt;
  for (std::size_t axis = tile.axes.size(); axis-- > 0;) {
    const Tile::Axis& wanted = tile.axes[axis];
    const Tile::Axis& given = own[own.size() - tile.axes.size() + axis];
    Index& index = nearby.indices_[given.index];
    if (given.stride != wanted.stride || given.extent % wanted.extent != 0 ||
        index.loop_axis != wanted.index ||
        std::ranges::count(nearby.indices_, index.loop_axis, &Index::loop_axis) > 1) {
      return std::nullopt;
    }
    const std::int64_t rest = floored_remainder(index.distance, wanted.extent);
    index.distance -= rest;
    if (index.distance < 0 && !std::has_single_bit(static_cast<std::uint64_t>(wanted.extent))) {
      index.beyond = layout.node(node).shape[given.index].extent;
    }
    if (rest != 0) nearby.crossings_.push_back({axis, given.index, rest});
  }
  if (nearby.crossings_.size() > most_crossings) return std::nullopt;
  return nearby;
}

bool NearbyCell::stays_together() const {
  return crossings_.empty() || crossings_.front().axis < tile_->first_of_strip;
}

Value NearbyCell::crosses(const Crossing& crossing, const TilePlace& place,
                          GraphBuilder& builder) const {
  const std::int64_t last_inside = tile_->axes[crossing.axis].extent - 1 - crossing.rest;
  return builder.binary(Op::less, builder.integer(DType::i32, last_inside),
                        place.local[crossing.axis]);
}

TreeCell NearbyCell::cell_given(const Values& crossed, const TilePlace& place,
                                const IndexMath& math) const {
  GraphBuilder& b = math.builder;
  TreeCell cell;
  for (std::size_t k = 0; k < indices_.size(); ++k) {
    const auto [axis, distance, beyond] = indices_[k];
    cell.indices[k] =
        b.binary(Op::add, axis ? b.cast(place.first[*axis], math.type) : math.constant(0),
                 math.constant(distance));
  }
  cell.within = b.integer(DType::i32, 0);
  for (std::size_t k = 0; k < crossings_.size(); ++k) {
    const auto [axis, index, rest] = crossings_[k];
    const Tile::Axis& along = tile_->axes[axis];
    cell.indices[index] =
        math.scale_add(b.cast(crossed[k], math.type), along.extent, cell.indices[index]);
    cell.within =
        b.binary(Op::add, cell.within,
                 b.select(crossed[k], b.integer(DType::i32, (rest - along.extent) * along.stride),
                          b.integer(DType::i32, rest * along.stride)));
  }
  for (std::size_t k = 0; k < indices_.size(); ++k) {
    if (const auto beyond = indices_[k].beyond)
      cell.indices[k] = b.binary(Op::min, cell.indices[k], math.constant(*beyond));
  }
  return cell;
}

TreeCell NearbyCell::cell(const TilePlace& place, const IndexMath& math) const {
  Values crossed;
  for (const Crossing& crossing : crossings_)
    crossed.push_back(crosses(crossing, place, math.builder));
  TreeCell cell = cell_given(crossed, place, math);
  cell.within =
      place.cell == nullptr ? nullptr : math.builder.binary(Op::add, place.cell, cell.within);
  return cell;
}

void NearbyCell::find_tiles(TreeWalker& walker, int node, const TilePlace& place) const {
  const IndexMath math = walker.columns().math();
  for (unsigned choice = 0; choice < 1U << crossings_.size(); ++choice) {
    Values crossed;
    for (std::size_t k = 0; k < crossings_.size(); ++k)
      crossed.push_back(math.builder.boolean(((choice >> k) & 1) != 0));
    walker.find(node, {cell_given(crossed, place, math).indices}, Intent::settled_read);
  }
}

// The crossings that are not yet decided are the same in all lanes, so they choose among positions.
Found NearbyCell::first_in_strip(TreeWalker& walker, int node, const TilePlace& place,
                                 Values crossed) const {
  GraphBuilder& b = walker.columns().builder();
  if (crossed.size() == crossings_.size()) {
    const TreeCell cell = cell_given(crossed, place, walker.columns().math());
    const Found tile = walker.find(node, {cell.indices}, Intent::settled_read);
    return {b.binary(Op::add, tile.position, b.cast(cell.within, tile.position->dtype())),
            tile.exists};
  }
  const Value condition = crosses(crossings_[crossed.size()], place, b);
  crossed.push_back(b.boolean(true));
  const Found far = first_in_strip(walker, node, place, crossed);
  crossed.back() = b.boolean(false);
  const Found near = first_in_strip(walker, node, place, crossed);
  return {b.select(condition, far.position, near.position),
          b.select(condition, far.exists, near.exists)};
}

Value NearbyCell::blend(TreeWalker& walker, int node, const TilePlace& place,
                        const std::function<Value(Found)>& read) const {
  GraphBuilder& b = walker.columns().builder();
  const std::function<Value(Values)> choose = [&](Values crossed) {
    if (crossed.size() == crossings_.size() ||
        crossings_[crossed.size()].axis < tile_->first_of_strip) {
      const Found first = first_in_strip(walker, node, place, std::move(crossed));
      const Scalar cell = as_position(b, place.cell, first.position->dtype());
      return read({(Scalar{&b, first.position} + cell).value, first.exists});
    }
    const Value condition = crosses(crossings_[crossed.size()], place, b);
    crossed.push_back(b.boolean(true));
    const Value far = choose(crossed);
    crossed.back() = b.boolean(false);
    return b.select(condition, far, choose(crossed));
  };
  return choose({});
}

}  // namespace taichi_lite::passes
