#include "taichi_lite/passes/sparse/active_cells.h"

#include <array>
#include <map>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;
using sparse::Role;
using sparse::SparseLayout;

// How the contents of a node's cells are numbered: by block for a pointer, and else by position.
struct Numbering {
  Numbering(const SparseLayout& layout, int number) {
    const sparse::Node& node = layout.node(number);
    if (node.kind == Kind::pointer) {
      pool = number;
    } else {
      pool = node.pool;
      per_block = node.block_cells;
      type = layout.position_type(number);
    }
  }

  int pool = sparse::none;
  std::int64_t per_block = 1;
  DType type = DType::i32;
};

Scalar times(Scalar value, std::int64_t factor) {
  return value * value.with_bits(static_cast<Bits>(factor));
}

Value used_blocks(TreeColumns& columns, int pool) {
  return pool == sparse::none ? nullptr : columns.counter(pool, sparse::Counter::used).load();
}

Element block_count_in(GraphBuilder& builder, int scratch) {
  return {builder, scratch, DType::i32, builder.integer(DType::i32, 0)};
}

void emit_parallel(GraphBuilder& b, Bounds bounds, const Attributes& loop,
                   const std::function<void(Scalar)>& body) {
  const int location = b.location();
  b.open_region();
  body({&b, b.add_region_argument(bounds.begin->type)});
  b.set_location(location);
  b.parallel(std::array{bounds}, b.close_region(), {.subject = loop.subject});
}

// Over `per_block` items in each block that has been handed out.
Bounds bounds_of(GraphBuilder& b, DType type, Value used, std::int64_t per_block) {
  if (used == nullptr) return {b.integer(type, 0), b.integer(type, per_block)};
  return {b.integer(type, sparse::first_block * per_block),
          times(as_position(b, used, type) + sparse::first_block, per_block).value};
}

// A cell with those above it, found from its contents upward.
class Ancestry {
 public:
  Ancestry(TreeWalker& walker, int node, Scalar contents) : walker_(walker), node_(node) {
    cell_.indices = climb(node, contents);
  }

  [[nodiscard]] const sparse::Indices<Value>& indices() const { return cell_.indices; }

  // Declares the cells of the nodes from `lowest` upward. Those that have positions of their own
  // within the tile, if any, are `within` further on.
  void declare(int lowest, Value within) const {
    const SparseLayout& layout = walker_.columns().layout();
    GraphBuilder& b = walker_.columns().builder();
    for (int node = lowest; node != SparseLayout::root; node = layout.node(node).parent) {
      const TreeCell cell = walker_.ancestor_cell(node_, {cell_.indices, within}, node);
      Scalar contents = contents_.at(node);
      if (cell.within != nullptr)
        contents = contents + as_position(b, within, contents.value->dtype());
      walker_.set_own(node, cell, contents.value);
    }
  }

  // How many cells its list has from the start of this cell's chunk on.
  [[nodiscard]] Scalar rest_of_list(int list) const {
    const sparse::Node& node = walker_.columns().layout().node(list);
    GraphBuilder& b = walker_.columns().builder();
    const TreeCell chunk = walker_.ancestor_cell(node_, cell_, node.parent);
    const Scalar number{&b, chunk.indices[node.index_of(node.axes.front().number)]};
    const Value head =
        node.head == SparseLayout::root ? b.integer(DType::i32, 0) : contents_.at(node.head).value;
    return Scalar{&b, walker_.length(list, head)} -
           times(number.as(DType::i32), node.container_cells);
  }

 private:
  sparse::Indices<Value> climb(int number, Scalar contents) {
    if (number == SparseLayout::root) return {};
    TreeColumns& columns = walker_.columns();
    const SparseLayout& layout = columns.layout();
    const sparse::Node& node = layout.node(number);
    contents_[number] = contents;
    const Scalar position =
        node.kind == Kind::pointer
            ? Scalar{contents.builder, columns.item(number, Role::owner, contents.value).load()}
            : contents;
    const Scalar container =
        position_quotient(position, node.container_cells).as(Numbering(layout, node.parent).type);
    const Scalar cell = node.parent == SparseLayout::root
                            ? position
                            : position_remainder(position, node.container_cells);
    return layout.join(
        columns.math(), number,
        sparse::Split<Value>{climb(node.parent, container), cell.as(columns.math().type).value});
  }

  TreeWalker& walker_;
  int node_;
  TreeCell cell_;
  std::map<int, Scalar> contents_;
};

class LoopWriter {
 public:
  using Callback = std::function<void(const TilePlace&)>;

  LoopWriter(const ActiveCells& plan, TreeWalker& walker, const Callback& on_tile,
             const Callback& on_cell)
      : plan_(plan),
        tile_(plan.tile),
        walker_(walker),
        columns_(walker.columns()),
        b_(columns_.builder()),
        layout_(columns_.layout()),
        on_tile_(on_tile),
        on_cell_(on_cell),
        numbering_(layout_, plan.node),
        marker_(layout_.nearest_sparse(plan.node)),
        kind_(layout_.node(marker_).kind),
        cells_per_mark_(numbering_.per_block / Numbering(layout_, marker_).per_block) {}

  void emit(const Attributes& loop) {
    const bool has_count = plan_.snapshot && numbering_.pool != sparse::none;
    used_ = has_count ? block_count_in(b_, *plan_.snapshot).load()
                      : used_blocks(columns_, numbering_.pool);
    if (plan_.in_order) {
      const std::vector<int> path = layout_.path_to(plan_.node);
      emit_parallel(b_, bounds_of(b_, DType::i32, nullptr, 1), loop,
                    [&](Scalar zero) { descend(path, zero.constant(0)); });
      return;
    }
    emit_parallel(b_, bounds_of(b_, numbering_.type, used_, numbering_.per_block / tile_.cells()),
                  loop, [&](Scalar number) { visit_tile(times(number, tile_.cells())); });
  }

 private:
  // A block that the loop has released is still in its table, as a negative number.
  void descend(std::span<const int> path, Scalar container) {
    if (path.empty()) return visit_tile(container);
    const int number = path.front();
    const sparse::Node& node = layout_.node(number);
    const Scalar first = times(as_position(b_, container.value, layout_.position_type(number)),
                               node.container_cells);
    walker_.before_loop();
    repeat(first.with_bits(static_cast<Bits>(node.container_cells)), [&](Scalar cell) {
      if (node.kind != Kind::pointer) return descend(path.subspan(1), first + cell);
      const Scalar block =
          abs(Scalar{&b_, columns_.item(number, Role::table, (first + cell).value).load()});
      Scalar exists = 0 < block;
      if (number == numbering_.pool)
        exists = exists & (block < Scalar{&b_, used_} + sparse::first_block);
      b_.when(exists.value, [&] { descend(path.subspan(1), block); });
    });
  }

  Scalar load(int node, Role role, Scalar index) {
    return {&b_, columns_.item(node, role, index.value).load()};
  }

  Value is_marked(Scalar mark) {
    const Scalar byte = load(marker_, plan_.snapshot ? Role::mask_snapshot : Role::mask, mark);
    return byte.apply(Op::equal, byte.constant(sparse::cell_is_active)).value;
  }

  Value is_block_visited(Scalar block) {
    if (numbering_.pool == sparse::none) return b_.boolean(true);
    if (plan_.snapshot) {
      return kind_ == Kind::bitmasked
                 ? b_.boolean(true)
                 : (0 < load(numbering_.pool, Role::block_snapshot, block)).value;
    }
    const Scalar state = load(numbering_.pool, Role::state, block);
    return (state & state.constant(sparse::block_is_active)).as(DType::u1).value;
  }

  // Whether the tile's cells are active one by one, and not all together.
  [[nodiscard]] bool has_cell_marks() const {
    return tile_.cells() > 1 && kind_ != Kind::pointer && cells_per_mark_ == 1;
  }

  void visit_tile(Scalar first) {
    const Scalar block = position_quotient(first, numbering_.per_block);
    walker_.when(is_block_visited(block), [&] {
      const Scalar mark = position_quotient(first, cells_per_mark_);
      const bool is_masked = kind_ == Kind::bitmasked && !has_cell_marks();
      walker_.when(is_masked ? is_marked(mark) : b_.boolean(true), [&] {
        const Ancestry ancestry(walker_, plan_.node, first);
        if (kind_ != Kind::list)
          return visit_cells(ancestry, first, {&b_, b_.integer(DType::i32, tile_.strip_cells())});
        const Scalar rest = plan_.snapshot ? load(numbering_.pool, Role::block_snapshot, block)
                                           : ancestry.rest_of_list(marker_);
        const Scalar left =
            rest - position_remainder(mark, layout_.node(marker_).container_cells).as(DType::i32);
        const Scalar strip = left.with_bits(static_cast<Bits>(tile_.strip_cells()));
        walker_.when((0 < left).value, [&] {
          visit_cells(ancestry, first, has_cell_marks() ? left.apply(Op::min, strip) : strip);
        });
      });
    });
  }

  // The lowest node whose cell holds the whole tile's first cell, and is as active as that.
  [[nodiscard]] int node_of_tile() const {
    int node = plan_.node;
    while (layout_.node(node).container_cells == 1) node = layout_.node(node).parent;
    return layout_.node(node).parent;
  }

  void visit_cells(const Ancestry& ancestry, Scalar first, Scalar strip_cells) {
    TilePlace place{ancestry.indices()};
    if (tile_.axes.empty()) {
      ancestry.declare(plan_.node, nullptr);
      return on_cell_(place);
    }
    ancestry.declare(node_of_tile(), nullptr);
    on_tile_(place);
    repeat(
        strip_cells.with_bits(static_cast<Bits>(tile_.cells() / tile_.strip_cells())),
        [&](Scalar strip) {
          b_.open_region();
          const Scalar lane{&b_, b_.add_region_argument(Type::of(DType::i32))};
          const Scalar start = times(strip, tile_.strip_cells());
          place.cell = (start + lane).value;
          for (std::size_t axis = 0; axis < tile_.axes.size(); ++axis) {
            const bool in_strip = axis >= tile_.first_of_strip;
            const Scalar count =
                position_quotient(in_strip ? lane : start, tile_.axes[axis].stride);
            const bool is_outermost = axis == 0 || axis == tile_.first_of_strip;
            place.local.push_back(
                (is_outermost ? count : position_remainder(count, tile_.axes[axis].extent)).value);
          }
          const bool is_masked = kind_ == Kind::bitmasked && has_cell_marks();
          const Scalar position = first + as_position(b_, place.cell, numbering_.type);
          walker_.when(is_masked ? is_marked(position) : b_.boolean(true), [&] {
            ancestry.declare(plan_.node, place.cell);
            on_cell_(place);
          });
          b_.append(Op::lane_loop, {}, {strip_cells.value}, {}, {b_.close_region()});
        });
  }

  const ActiveCells& plan_;
  const Tile& tile_;
  TreeWalker& walker_;
  TreeColumns& columns_;
  GraphBuilder& b_;
  const SparseLayout& layout_;
  const Callback& on_tile_;
  const Callback& on_cell_;
  Numbering numbering_;
  int marker_;  // the node that says whether a cell is active
  Kind kind_;   // its kind
  std::int64_t cells_per_mark_;
  Value used_ = nullptr;
};

}  // namespace

void for_each_position(TreeColumns& columns, int node, const Attributes& loop,
                       const std::function<void(Scalar)>& body) {
  GraphBuilder& b = columns.builder();
  const Numbering numbering(columns.layout(), node);
  emit_parallel(
      b, bounds_of(b, numbering.type, used_blocks(columns, numbering.pool), numbering.per_block),
      loop, body);
}

void ActiveCells::emit(TreeWalker& walker, const Attributes& loop,
                       const std::function<void(const TilePlace&)>& on_tile,
                       const std::function<void(const TilePlace&)>& on_cell) const {
  LoopWriter(*this, walker, on_tile, on_cell).emit(loop);
}

void ActiveCells::emit_block_count(TreeWalker& walker) const {
  TreeColumns& columns = walker.columns();
  const Value used = used_blocks(columns, Numbering(columns.layout(), node).pool);
  if (used != nullptr && snapshot) block_count_in(columns.builder(), *snapshot).store(used);
}

void ActiveCells::emit_snapshot(TreeWalker& walker, const Attributes& loop) const {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  const int marker = columns.layout().nearest_sparse(node);
  const sparse::Node& marks = columns.layout().node(marker);
  if (marks.kind == Kind::bitmasked) {
    return for_each_position(columns, marker, loop, [&](Scalar cell) {
      columns.item(marker, Role::mask_snapshot, cell.value)
          .store(columns.item(marker, Role::mask, cell.value).load());
    });
  }
  const int pool = marks.kind == Kind::list ? marks.parent : marker;
  for_each_position(columns, pool, loop, [&](Scalar block) {
    const Scalar state{&b, columns.item(pool, Role::state, block.value).load()};
    Scalar visited = (state & state.constant(sparse::block_is_active)).as(DType::i32);
    if (marks.kind == Kind::list)
      visited = visited * Ancestry(walker, pool, block).rest_of_list(marker);
    columns.item(pool, Role::block_snapshot, block.value).store(visited.value);
  });
}

std::string ActiveCells::describe(const SparseLayout& layout) const {
  std::string text = "it walks the tree in the order of its cells";
  if (!in_order) {
    text = Numbering(layout, node).pool == sparse::none ? "it scans the mask"
                                                        : "it runs over the blocks in use";
    std::string extents;
    for (const Tile::Axis& axis : tile.axes)
      extents += concatenate(extents.empty() ? "" : " x ", axis.extent);
    text += extents.empty() ? ", a cell at a time"
                            : concatenate(" in tiles of ", extents,
                                          " cells, and finds each tile's neighbours once");
  }
  return snapshot ? text + "; it changes what is active, so it goes by a snapshot taken before it"
                  : text;
}

}  // namespace taichi_lite::passes
