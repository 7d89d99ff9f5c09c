#include "taichi_lite/runtime/sparse/stored_cells.h"

#include <cstring>

#include "taichi_lite/runtime/sparse/cell_walker.h"

namespace taichi_lite::sparse {
namespace {

struct Run {
  std::int64_t first = 0;  // a position
  std::int64_t count = 0;
};

std::byte* address_of(HostColumns& columns, const ColumnScalar& scalar, std::int64_t position) {
  const std::int64_t item_bytes = columns.layout().column(scalar.column).item_bytes;
  return columns.at(scalar.column, (position * item_bytes) + scalar.offset);
}

// Each cell of a pointer is a run of its own.
std::vector<Run> active_runs(HostColumns& columns, int number) {
  const Node& node = columns.layout().node(number);
  std::vector<Run> runs;
  if (node.kind == Kind::pointer) {
    const std::int64_t end = columns.count(number, Counter::used) + first_block;
    for (std::int64_t block = first_block; block < end; ++block) {
      if ((columns.item<std::uint8_t>(number, Role::state, block) & block_is_active) != 0) {
        runs.push_back({columns.owner(number, block), 1});
      }
    }
    return runs;
  }
  CellWalker(columns).for_each_active_run(number, [&](std::int64_t first, std::int64_t count) {
    const bool starts_block = first % node.block_cells == 0;
    if (!starts_block && !runs.empty() && runs.back().first + runs.back().count == first) {
      runs.back().count += count;
    } else if (count > 0) {
      runs.push_back({first, count});
    }
  });
  return runs;
}

class CellRestorer {
 public:
  CellRestorer(HostColumns& columns, int node, std::span<const ColumnScalar> scalars,
               std::string_view bytes)
      : columns_(columns),
        walker_(columns),
        number_(node),
        node_(columns.layout().node(node)),
        extents_(index_extents(columns.layout(), node)),
        scalars_(scalars),
        rest_(bytes) {
    const Node& sparse = columns.layout().node(columns.layout().nearest_sparse(node));
    cells_per_mark_ = node_.block_cells / (sparse.kind == Kind::pointer ? 1 : sparse.block_cells);
  }

  bool restore_all() {
    while (!rest_.empty()) {
      if (!restore_run()) return false;
    }
    return true;
  }

 private:
  bool take(void* to, std::size_t bytes) {
    if (rest_.size() < bytes) return false;
    std::memcpy(to, rest_.data(), bytes);
    rest_.remove_prefix(bytes);
    return true;
  }

  [[nodiscard]] bool exists(const HostIndices& indices) const {
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      if (indices[axis] < 0 || indices[axis] >= extents_[axis]) return false;
    }
    return true;
  }

  bool restore_run() {
    HostIndices indices{};
    std::int64_t count = 0;
    if (!take(indices.data(), node_.rank() * sizeof(std::int64_t)) || !take(&count, sizeof count) ||
        !exists(indices) || count < 1) {
      return false;
    }
    const std::int64_t first = walker_.activate(number_, indices);
    if (node_.kind == Kind::pointer) return count == 1;
    if (count > node_.block_cells - (first % node_.block_cells)) return false;
    for (std::int64_t position = first; position < first + count; ++position) {
      if (position != first && position % cells_per_mark_ == 0) {
        indices = walker_.indices_at(number_, position);
        if (!exists(indices)) return false;
        walker_.activate(number_, indices);
      }
      for (const ColumnScalar& scalar : scalars_) {
        if (!take(address_of(columns_, scalar, position),
                  static_cast<std::size_t>(byte_size(scalar.dtype)))) {
          return false;
        }
      }
    }
    return true;
  }

  HostColumns& columns_;
  CellWalker walker_;
  int number_;
  const Node& node_;
  std::vector<std::int64_t> extents_;
  std::span<const ColumnScalar> scalars_;
  std::string_view rest_;
  std::int64_t cells_per_mark_ = 1;  // how many neighbouring cells become active together
};

}  // namespace

std::vector<std::int64_t> index_extents(const SparseLayout& layout, int number) {
  const Node& node = layout.node(number);
  std::vector<std::int64_t> extents;
  extents.reserve(node.rank());
  for (const Layout::Axis& axis : node.shape) extents.push_back(axis.extent);
  for (const int above : layout.path_to(number)) {
    const Node& list = layout.node(above);
    if (list.kind != Kind::list) continue;
    const int axis = list.axes.front().number;
    std::int64_t& extent = extents[node.index_of(axis)];
    extent = extent / list.shape[list.index_of(axis)].extent * list.max_length;
  }
  return extents;
}

std::string store_cells(Tree& tree, int node, std::span<const ColumnScalar> scalars,
                        std::span<const Bits> masks) {
  std::string bytes;
  const auto put = [&](const void* from, std::size_t count) {
    bytes.append(static_cast<const char*>(from), count);
  };
  with_columns(tree, [&](HostColumns& columns) {
    CellWalker walker(columns);
    for (const auto [first, count] : active_runs(columns, node)) {
      put(walker.indices_at(node, first).data(),
          columns.layout().node(node).rank() * sizeof(std::int64_t));
      put(&count, sizeof count);
      for (std::int64_t position = first; position < first + count; ++position) {
        for (std::size_t k = 0; k < scalars.size(); ++k) {
          const auto size = static_cast<std::size_t>(byte_size(scalars[k].dtype));
          Bits value = 0;
          std::memcpy(&value, address_of(columns, scalars[k], position), size);
          value &= masks[k];
          put(&value, size);
        }
      }
    }
  });
  return bytes;
}

bool restore_cells(Tree& tree, int node, std::span<const ColumnScalar> scalars,
                   std::string_view bytes) {
  bool is_whole = false;
  with_columns(tree, [&](HostColumns& columns) {
    is_whole = CellRestorer(columns, node, scalars, bytes).restore_all();
  });
  return is_whole;
}

}  // namespace taichi_lite::sparse
