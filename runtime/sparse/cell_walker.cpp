#include "taichi_lite/runtime/sparse/cell_walker.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/runtime/sparse/block_editor.h"

namespace taichi_lite::sparse {

// The cell's position, or the number of its block if the node is a pointer.
std::int64_t CellWalker::contents_of(int number, const HostIndices& indices, bool activates) {
  if (number == SparseLayout::root) return 0;
  const Node& node = layout_.node(number);
  const auto [parent, cell] = layout_.split(HostMath{}, number, indices);
  const std::int64_t position =
      (contents_of(node.parent, parent, activates) * node.container_cells) + cell;
  if (node.kind == Kind::pointer) {
    return activates ? BlockEditor(columns_).claim(number, position)
                     : columns_.item<std::int32_t>(number, Role::table, position);
  }
  if (activates && node.kind == Kind::bitmasked) {
    columns_.item<std::uint8_t>(number, Role::mask, position) = cell_is_active;
  }
  if (activates && node.kind == Kind::list) lengthen(number, indices, position);
  return position;
}

// Every cell of a list before its length has a chunk.
void CellWalker::lengthen(int list, HostIndices indices, std::int64_t position) {
  const Node& node = layout_.node(list);
  for (int below = list; below != node.head; below = layout_.node(below).parent) {
    position = position_above(below, position);
  }
  const std::int64_t length = columns_.item<std::int32_t>(list, Role::lengths, position);
  std::int64_t& index = indices[node.index_of(node.axes.front().number)];
  const std::int64_t last = index;
  if (last < length) return;
  for (index = length; index < last; index += node.container_cells) {
    contents_of(node.parent, layout_.split(HostMath{}, list, indices).parent, true);
  }
  columns_.item<std::int32_t>(list, Role::lengths, position) = static_cast<std::int32_t>(last + 1);
}

std::int64_t CellWalker::find(int node, const HostIndices& indices) {
  return contents_of(node, indices, false);
}

std::int64_t CellWalker::activate(int node, const HostIndices& indices) {
  return contents_of(node, indices, true);
}

// The position of the parent's cell.
std::int64_t CellWalker::position_above(int number, std::int64_t position) {
  const Node& node = layout_.node(number);
  const std::int64_t container = position / node.container_cells;
  return node.parent == node.pool ? columns_.owner(node.pool, container) : container;
}

HostIndices CellWalker::indices_at(int number, std::int64_t position) {
  if (number == SparseLayout::root) return {};
  const Node& node = layout_.node(number);
  return layout_.join(HostMath{}, number,
                      Split<std::int64_t>{indices_at(node.parent, position_above(number, position)),
                                          position % node.container_cells});
}

void CellWalker::for_each_block(int pool, const std::function<void(std::int64_t)>& visit) {
  if (pool == none) return visit(0);
  const std::int64_t end = columns_.count(pool, Counter::used) + first_block;
  for (std::int64_t block = first_block; block < end; ++block) {
    if (columns_.item<std::uint8_t>(pool, Role::state, block) != 0) visit(block);
  }
}

void CellWalker::for_each_stored_run(int number, const RunVisitor& visit) {
  const Node& node = layout_.node(number);
  int list = number;
  while (list != none && layout_.node(list).kind != Kind::list) list = layout_.node(list).parent;
  const bool in_chunks = list != none && layout_.node(list).pool == node.pool;
  for_each_block(node.pool, [&](std::int64_t block) {
    if (!in_chunks) return visit(block * node.block_cells, node.block_cells);
    const Node& chunk = layout_.node(list);
    std::int64_t position = block * chunk.block_cells;
    const std::int64_t first =
        indices_at(list, position)[chunk.index_of(chunk.axes.front().number)];
    for (int below = list; below != chunk.head; below = layout_.node(below).parent) {
      position = position_above(below, position);
    }
    const std::int64_t length = columns_.item<std::int32_t>(list, Role::lengths, position);
    visit(block * node.block_cells, std::clamp<std::int64_t>(length - first, 0, chunk.block_cells) *
                                        (node.block_cells / chunk.block_cells));
  });
}

void CellWalker::for_each_active_run(int number, const RunVisitor& visit) {
  const int masked = layout_.nearest_sparse(number);
  if (masked == none || layout_.node(masked).kind != Kind::bitmasked) {
    return for_each_stored_run(number, visit);
  }
  const std::int64_t below = layout_.node(number).block_cells / layout_.node(masked).block_cells;
  for_each_stored_run(masked, [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t cell = first; cell < first + count; ++cell) {
      if (columns_.item<std::uint8_t>(masked, Role::mask, cell) == cell_is_active) {
        visit(cell * below, below);
      }
    }
  });
}

std::int64_t CellWalker::count_active(int node) {
  std::int64_t cells = 0;
  if (layout_.node(node).kind == Kind::pointer) {
    for_each_block(node, [&](std::int64_t /*block*/) { ++cells; });
  } else {
    for_each_active_run(node, [&](std::int64_t /*first*/, std::int64_t count) { cells += count; });
  }
  return cells;
}

}  // namespace taichi_lite::sparse
