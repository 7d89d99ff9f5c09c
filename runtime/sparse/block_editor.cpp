#include "taichi_lite/runtime/sparse/block_editor.h"

#include <atomic>
#include <thread>
#include <vector>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::sparse {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
// Clearing one cell of a table costs about as much as clearing this many in a row.
constexpr std::int64_t cells_per_scattered_write = 32;

// Locks the cell if its value is `wanted`, and gives that value either way.
std::int32_t lock_if(std::atomic_ref<std::int32_t> cell, const auto& wanted) {
  while (true) {
    std::int32_t found = cell.load(std::memory_order_acquire);
    if (found == locked) {
      std::this_thread::yield();
    } else if (!wanted(found) ||
               cell.compare_exchange_weak(found, locked, std::memory_order_acquire)) {
      return found;
    }
  }
}

}  // namespace

// While threads take blocks, none adds to the free ones.
std::int32_t BlockEditor::take_block(int pool) {
  const std::atomic_ref free(columns_.count(pool, Counter::free));
  for (std::int32_t left = free.load(relaxed); left > 0;) {
    if (free.compare_exchange_weak(left, left - 1, relaxed)) {
      return columns_.item<std::int32_t>(pool, Role::free_blocks, left - 1);
    }
  }
  const std::atomic_ref used(columns_.count(pool, Counter::used));
  const std::atomic_ref room(columns_.count(pool, Counter::room));
  for (std::int32_t next = used.load(relaxed);;) {
    if (next >= room.load(std::memory_order_acquire)) {
      room.store(columns_.tree().make_room(pool, next + 1), std::memory_order_release);
    }
    if (used.compare_exchange_weak(next, next + 1, relaxed)) return next + first_block;
  }
}

std::int32_t BlockEditor::claim(int pointer, std::int64_t position) {
  const Node& node = layout_.node(pointer);
  if (node.pool != none && position < first_block * node.block_cells) return discard_block;
  const std::atomic_ref cell(columns_.item<std::int32_t>(pointer, Role::table, position));
  const std::int32_t found = lock_if(cell, [](std::int32_t value) { return value <= 0; });
  if (found > 0) return found;
  std::int32_t block = -found;
  if (found == 0) {
    try {
      block = take_block(pointer);
    } catch (...) {
      cell.store(0, std::memory_order_release);
      throw;
    }
    columns_.set_owner(pointer, block, position);
  }
  columns_.item<std::uint8_t>(pointer, Role::state, block) |= block_is_active;
  cell.store(block, std::memory_order_release);
  return block;
}

// Items [first, first + count) of a column that `is_contents`.
void BlockEditor::zero_items(int number, std::int64_t first, std::int64_t count) {
  const Column& column = layout_.column(number);
  if (column.role != Role::table) return columns_.zero(number, first, count);
  for (std::int64_t cell = first; cell < first + count; ++cell) release(column.node, cell);
}

void BlockEditor::zero_block_contents(int pool, std::int32_t block) {
  for (int number = 0; number < std::ssize(layout_.columns()); ++number) {
    const Column& column = layout_.column(number);
    if (column.pool == pool && column.is_contents())
      zero_items(number, block * column.items, column.items);
  }
}

void BlockEditor::zero_masked_cell(int masked, std::int64_t position) {
  const Node& node = layout_.node(masked);
  for (int number = 0; number < std::ssize(layout_.columns()); ++number) {
    const Column& column = layout_.column(number);
    if (column.pool != node.pool || !column.is_contents() ||
        !layout_.is_at_or_below(column.node, masked))
      continue;
    const std::int64_t count = column.items / node.block_cells;
    zero_items(number, position * count, count);
  }
}

void BlockEditor::zero_raced_cells() {
  for (int number = 0; number < std::ssize(layout_.nodes()); ++number) {
    const Node& node = layout_.node(number);
    if (node.kind != Kind::bitmasked) continue;
    const std::int64_t blocks =
        node.pool == none ? 1 : columns_.count(node.pool, Counter::used) + first_block;
    for (std::int64_t position = 0; position < blocks * node.block_cells; ++position) {
      if (columns_.item<std::uint8_t>(number, Role::mask, position) == cell_was_active)
        zero_masked_cell(number, position);
    }
  }
}

void BlockEditor::release(int pointer, std::int64_t position) {
  expect(columns_.is_in_place(), "only kernels release single blocks");
  const std::atomic_ref cell(columns_.item<std::int32_t>(pointer, Role::table, position));
  const std::int32_t block = lock_if(cell, [](std::int32_t value) { return value > 0; });
  if (block <= 0) return;
  zero_block_contents(pointer, block);
  auto& state = columns_.item<std::uint8_t>(pointer, Role::state, block);
  if ((state & block_is_listed) == 0) {
    const std::int32_t entry =
        std::atomic_ref(columns_.count(pointer, Counter::released)).fetch_add(1, relaxed);
    columns_.item<std::int32_t>(pointer, Role::released_blocks, entry) = block;
  }
  state = block_is_listed;
  cell.store(-block, std::memory_order_release);
}

void BlockEditor::collect_pool(int pool, bool zero_again) {
  std::int32_t& released = columns_.count(pool, Counter::released);
  std::int32_t& free = columns_.count(pool, Counter::free);
  // Backwards, so that the blocks are taken again in the order in which they were released.
  for (; released > 0; --released) {
    const std::int32_t block =
        columns_.item<std::int32_t>(pool, Role::released_blocks, released - 1);
    auto& state = columns_.item<std::uint8_t>(pool, Role::state, block);
    state &= block_is_active;
    if (state != 0) continue;
    if (zero_again) zero_block_contents(pool, block);
    columns_.item<std::int32_t>(pool, Role::table, columns_.owner(pool, block)) = 0;
    columns_.item<std::int32_t>(pool, Role::free_blocks, free++) = block;
  }
  if (std::int32_t& used = columns_.count(pool, Counter::used); free == used) free = used = 0;
}

// Parents come first, since zeroing their blocks may release more of their children's.
void BlockEditor::collect(bool zero_again) {
  for (int node = 0; node < std::ssize(layout_.nodes()); ++node) {
    if (layout_.node(node).kind == Kind::pointer) collect_pool(node, zero_again);
  }
}

// A table may be far larger than what is active in it.
void BlockEditor::zero_table(int pointer) {
  const Node& node = layout_.node(pointer);
  const std::int64_t containers =
      node.pool == none ? 1 : columns_.count(node.pool, Counter::used) + first_block;
  const std::int64_t cells = containers * node.block_cells;
  const std::int64_t blocks = columns_.count(pointer, Counter::used);
  // Clearing all of the lists' table would commit the part that no list has come to.
  const std::int64_t break_even = node.starts_lists ? 2 : cells_per_scattered_write;
  if (!columns_.is_in_place() || blocks * break_even > cells) {
    return columns_.zero(layout_.column_of(pointer, Role::table), 0, cells);
  }
  for (std::int64_t block = first_block; block < blocks + first_block; ++block) {
    if (columns_.item<std::uint8_t>(pointer, Role::state, block) == 0) continue;
    columns_.item<std::int32_t>(pointer, Role::table, columns_.owner(pointer, block)) = 0;
  }
}

void BlockEditor::deactivate_all(int node) {
  const int top = layout_.top_of(node);
  const auto is_cleared = [&](int other) {
    const int sparse = layout_.nearest_sparse(other);
    return sparse != none && layout_.is_at_or_below(sparse, top);
  };
  std::vector<std::int64_t> used(layout_.nodes().size());
  std::vector<int> pools;
  for (int each = 0; each < std::ssize(used); ++each) {
    if (layout_.node(each).kind != Kind::pointer) continue;
    used[static_cast<std::size_t>(each)] = columns_.count(each, Counter::used);
    if (is_cleared(each)) pools.push_back(each);
  }
  for (const int pool : pools) zero_table(pool);
  for (int number = 0; number < std::ssize(layout_.columns()); ++number) {
    const Column& column = layout_.column(number);
    const bool is_zeroed =
        column.role == Role::state || (column.is_contents() && column.role != Role::table);
    if (!is_zeroed || !is_cleared(column.node)) continue;
    if (column.pool == none) {
      columns_.zero(number, 0, column.items);
    } else {
      columns_.zero(number, first_block * column.items,
                    used[static_cast<std::size_t>(column.pool)] * column.items);
    }
  }
  // The next step is likely to need about as many blocks as the last.
  columns_.flush();
  for (const int pool : pools) {
    const std::int32_t room = columns_.tree().trim(pool, 2 * used[static_cast<std::size_t>(pool)]);
    columns_.count(pool, Counter::room) = room;
    columns_.count(pool, Counter::used) = columns_.count(pool, Counter::free) = 0;
  }
}

}  // namespace taichi_lite::sparse
