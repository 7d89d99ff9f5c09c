#include "tree_snapshots.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "taichi_lite/runtime/sparse/block_editor.h"
#include "taichi_lite/runtime/sparse/cell_walker.h"

namespace taichi_lite::sparse {
namespace {

// HostColumns keeps the bytes between two multiples of this together.
constexpr std::int64_t contiguous_bytes = 4096;

// Sizes that are constants make each of these one move.
Bits bits_at(const std::byte* address, int bytes) {
  Bits bits = 0;
  switch (bytes) {
    case 1: std::memcpy(&bits, address, 1); break;
    case 2: std::memcpy(&bits, address, 2); break;
    case 4: std::memcpy(&bits, address, 4); break;
    default: std::memcpy(&bits, address, 8); break;
  }
  return bits;
}

// A column outside all pools is one block.
template <typename Visitor>
void for_each_block(HostColumns& columns, int pool, const Visitor& visit) {
  if (pool == none) return visit(0);
  const std::int32_t end = columns.count(pool, Counter::used) + first_block;
  for (std::int32_t block = first_block; block < end; ++block) {
    if (columns.item<std::uint8_t>(pool, Role::state, block) != 0) visit(block);
  }
}

// It writes no page that holds only zeros, since the system may not have given that any memory.
void zero_items(HostColumns& columns, int column, std::int64_t first, std::int64_t end) {
  const std::int64_t item_bytes = columns.layout().column(column).item_bytes;
  for (std::int64_t offset = first * item_bytes; offset < end * item_bytes;) {
    const std::int64_t stop =
        std::min(end * item_bytes, ((offset / contiguous_bytes) + 1) * contiguous_bytes);
    const std::span part(columns.at(column, offset), static_cast<std::size_t>(stop - offset));
    if (std::ranges::any_of(part, [](std::byte each) { return each != std::byte{0}; }))
      std::ranges::fill(part, std::byte{0});
    offset = stop;
  }
}

// Zeroes what a mask or a list's length leaves out of a data column.
void zero_inactive_cells(HostColumns& columns, int number) {
  const SparseLayout& layout = columns.layout();
  const Column& column = layout.column(number);
  if (layout.node(layout.nearest_sparse(column.node)).kind == Kind::pointer) return;
  const bool has_pool = column.pool != none;
  std::int64_t next = has_pool ? first_block * column.items : 0;
  CellWalker(columns).for_each_active_run(column.node, [&](std::int64_t first, std::int64_t count) {
    zero_items(columns, number, next, first);
    next = first + count;
  });
  const std::int64_t blocks =
      has_pool ? columns.count(column.pool, Counter::used) + first_block : 1;
  zero_items(columns, number, next, blocks * column.items);
}

// The blocks below it are not among the saved ones either, and are freed in their own pools.
void free_block(HostColumns& columns, int pool, std::int32_t block) {
  const SparseLayout& layout = columns.layout();
  for (int number = 0; number < std::ssize(layout.columns()); ++number) {
    const Column& column = layout.column(number);
    if (column.pool == pool && column.is_contents())
      zero_items(columns, number, block * column.items, (block + 1) * column.items);
  }
  columns.item<std::int32_t>(pool, Role::table, columns.owner(pool, block)) = 0;
  columns.item<std::uint8_t>(pool, Role::state, block) = 0;
  const std::int32_t entry = columns.count(pool, Counter::free)++;
  columns.item<std::int32_t>(pool, Role::free_blocks, entry) = block;
}

void free_other_blocks(HostColumns& columns, const SavedBlocks::Numbers& kept) {
  for (int pool = 0; pool < std::ssize(kept); ++pool) {
    if (columns.layout().node(pool).kind != Kind::pointer) continue;
    std::vector<bool> is_kept(columns.count(pool, Counter::used) + first_block);
    for (const std::int32_t block : kept[pool]) is_kept[block] = true;
    // Backwards, so that the lowest number is the first to be taken again.
    for (auto block = static_cast<std::int32_t>(is_kept.size()); block-- > first_block;) {
      if (!is_kept[block] && columns.item<std::uint8_t>(pool, Role::state, block) != 0)
        free_block(columns, pool, block);
    }
  }
}

// Where a saved item is now, or `none` if its block is inactive.
std::int64_t moved(const SavedBlocks::Numbers& numbers, int pool, std::int64_t block_items,
                   std::int64_t item) {
  if (pool == none) return item;
  const std::int64_t block = numbers[pool][item / block_items];
  return block == zero_block ? none : (block * block_items) + (item % block_items);
}

}  // namespace

void SavedBlocks::read(HostColumns& columns, int node) {
  const SparseLayout& layout = columns.layout();
  pools_.assign(layout.nodes().size(), {});
  for (int pool = 0; pool < std::ssize(pools_); ++pool) {
    const bool is_wanted = node == SparseLayout::root || layout.is_at_or_below(node, pool);
    if (!is_wanted || layout.node(pool).kind != Kind::pointer) continue;
    std::vector<Block> blocks;
    for_each_block(columns, pool, [&](std::int32_t block) {
      blocks.push_back({block, columns.owner(pool, block)});
    });
    pools_[pool] = SharedChunks<Block>(blocks);
  }
}

void SavedBlocks::share_with(const SavedBlocks& earlier) {
  for (std::size_t pool = 0; pool < std::min(pools_.size(), earlier.pools_.size()); ++pool)
    pools_[pool].share_with(earlier.pools_[pool]);
}

// Parents come first, since a block's owner lies in one of theirs.
SavedBlocks::Numbers SavedBlocks::match(HostColumns& columns, bool claims) const {
  Numbers numbers(pools_.size());
  for (int pool = 0; pool < std::ssize(pools_); ++pool) {
    const std::vector<Block> blocks = pools_[pool].items();
    if (blocks.empty()) continue;
    const Node& node = columns.layout().node(pool);
    numbers[pool].assign(blocks.back().number + 1, zero_block);
    for (const auto [number, owner] : blocks) {
      const std::int64_t cell = moved(numbers, node.pool, node.block_cells, owner);
      if (cell == none) continue;
      const std::int32_t found = columns.item<std::int32_t>(pool, Role::table, cell);
      numbers[pool][number] =
          claims && found == zero_block ? BlockEditor(columns).claim(pool, cell) : found;
    }
  }
  return numbers;
}

// Gives the item and the address of each scalar that is not zero.
template <typename Visitor>
void SavedScalars::for_each_stored(HostColumns& columns, const Visitor& visit) const {
  const Column column = columns.layout().column(column_);
  for_each_block(columns, column.pool, [&](std::int64_t block) {
    for (std::int64_t item = block * column.items; item < (block + 1) * column.items; ++item) {
      std::byte* const address = columns.at(column_, offset_ + (item * column.item_bytes));
      if (bits_at(address, bytes_) != 0) visit(item, address);
    }
  });
}

// Gives the present address of each kept scalar whose block is active, and its copy.
template <typename Visitor>
void SavedScalars::for_each_kept(HostColumns& columns, const SavedBlocks::Numbers& numbers,
                                 const Visitor& visit) const {
  const Column column = columns.layout().column(column_);
  const std::vector<std::byte> values = values_.items();
  const std::byte* copy = values.data();
  for (const auto [first, count] : runs_.items()) {
    const std::int64_t start = moved(numbers, column.pool, column.items, first);
    for (std::int64_t k = 0; start != none && k < count; ++k)
      visit(columns.at(column_, offset_ + ((start + k) * column.item_bytes)), copy + (k * bytes_));
    copy += count * bytes_;
  }
}

void SavedScalars::read(HostColumns& columns) {
  const std::int64_t block_items = columns.layout().column(column_).items;
  std::vector<Run> runs;
  std::vector<std::byte> values;
  std::int64_t block_end = 0;
  for_each_stored(columns, [&](std::int64_t item, const std::byte* address) {
    if (item >= block_end || item != runs.back().first + runs.back().count) {
      runs.push_back({item, 0});
      block_end = ((item / block_items) + 1) * block_items;
    }
    ++runs.back().count;
    values.insert(values.end(), address, address + bytes_);
  });
  count_ = std::ssize(values) / bytes_;
  runs_ = SharedChunks<Run>(runs);
  values_ = SharedChunks<std::byte>(values);
}

void SavedScalars::share_with(const SavedScalars& earlier) {
  runs_.share_with(earlier.runs_);
  values_.share_with(earlier.values_);
}

void SavedScalars::zero(HostColumns& columns) const {
  for_each_stored(columns, [&](std::int64_t /*item*/, std::byte* address) {
    std::fill_n(address, bytes_, std::byte{0});
  });
}

void SavedScalars::write(HostColumns& columns, const SavedBlocks::Numbers& numbers) const {
  for_each_kept(columns, numbers, [&](std::byte* address, const std::byte* copy) {
    if (bits_at(address, bytes_) == 0) std::copy_n(copy, bytes_, address);
  });
}

bool SavedScalars::equal(HostColumns& columns, const SavedBlocks::Numbers& numbers) const {
  std::int64_t stored = 0;
  std::int64_t same = 0;
  for_each_stored(columns, [&](std::int64_t /*item*/, const std::byte* /*address*/) { ++stored; });
  for_each_kept(columns, numbers, [&](const std::byte* address, const std::byte* copy) {
    if (bits_at(address, bytes_) == bits_at(copy, bytes_)) ++same;
  });
  return stored == same && same == count_;
}

SavedActivity::SavedActivity(std::shared_ptr<Tree> tree) : tree_(std::move(tree)) {
  with_columns(*tree_, [&](HostColumns& columns) {
    blocks_.read(columns, SparseLayout::root);
    for (int number = 0; number < std::ssize(columns.layout().columns()); ++number) {
      const Column& column = columns.layout().column(number);
      if (column.role == Role::mask || column.role == Role::lengths)
        marks_.emplace_back(number, 0, static_cast<int>(column.item_bytes)).read(columns);
    }
  });
}

void SavedActivity::share_with(const SavedActivity& earlier) {
  blocks_.share_with(earlier.blocks_);
  for (std::size_t k = 0; k < std::min(marks_.size(), earlier.marks_.size()); ++k)
    marks_[k].share_with(earlier.marks_[k]);
}

void SavedActivity::restore() const {
  with_columns(*tree_, [&](HostColumns& columns) {
    free_other_blocks(columns, blocks_.find(columns));
    const SavedBlocks::Numbers numbers = blocks_.claim(columns);
    for (const SavedScalars& marks : marks_) {
      marks.zero(columns);
      marks.write(columns, numbers);
    }
    for (int number = 0; number < std::ssize(columns.layout().columns()); ++number) {
      if (columns.layout().column(number).role == Role::data) zero_inactive_cells(columns, number);
    }
  });
}

SavedComponent::SavedComponent(std::shared_ptr<Tree> tree, SavedScalars place)
    : tree_(std::move(tree)), values_(std::move(place)) {
  with_columns(*tree_, [&](HostColumns& columns) {
    blocks_.read(columns, columns.layout().column(values_.column()).node);
    values_.read(columns);
  });
}

void SavedComponent::put_back(bool replaces) const {
  with_columns(*tree_, [&](HostColumns& columns) {
    if (replaces) values_.zero(columns);
    values_.write(columns, blocks_.find(columns));
    zero_inactive_cells(columns, values_.column());
  });
}

bool SavedComponent::is_current() const {
  bool is_equal = false;
  with_columns(*tree_, [&](HostColumns& columns) {
    is_equal = values_.equal(columns, blocks_.find(columns));
  });
  return is_equal;
}

}  // namespace taichi_lite::sparse
