#include "taichi_lite/runtime/sparse/tree.h"

#include <algorithm>
#include <iomanip>
#include <utility>

#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/sparse/block_editor.h"
#include "taichi_lite/runtime/sparse/cell_walker.h"

namespace taichi_lite::sparse {
namespace {

// A pool grows by a quarter, within these bounds.
constexpr std::int64_t smallest_growth = std::int64_t{64} << 10;
constexpr std::int64_t largest_growth = std::int64_t{64} << 20;

std::int64_t bytes_of_block(const SparseLayout& layout, int pool) {
  std::int64_t bytes = 0;
  for (const Column& column : layout.columns()) {
    if (column.pool == pool) bytes += column.block_bytes();
  }
  return bytes;
}

[[noreturn]] void refuse(std::int64_t blocks, std::int64_t block_bytes, std::string_view cause) {
  throw Error(ErrorKind::out_of_memory,
              concatenate(std::fixed, std::setprecision(1),
                          "a sparse field has no memory for more than its ", blocks, " blocks of ",
                          block_bytes, " bytes (",
                          static_cast<double>(blocks) * static_cast<double>(block_bytes) * 0x1p-30,
                          " GiB): ", cause));
}

}  // namespace

std::shared_ptr<Tree> Tree::create(std::shared_ptr<Device> device, SparseLayout layout) {
  return std::make_shared<Tree>(std::move(device), std::move(layout));
}

Tree::Tree(std::shared_ptr<Device> device, SparseLayout layout)
    : device_(std::move(device)),
      layout_(std::make_shared<const SparseLayout>(std::move(layout))),
      handle_(reinterpret_cast<std::byte*>(this), 0) {
  reserve_columns(*layout_);
}

// Changes nothing if it throws.
void Tree::reserve_columns(const SparseLayout& layout) {
  std::vector<Pool> pools = pools_;
  for (auto node = static_cast<int>(pools.size()); node < std::ssize(layout.nodes()); ++node) {
    Pool& pool = pools.emplace_back();
    if (layout.node(node).kind != Kind::pointer) continue;
    pool.capacity = std::min(layout.most_blocks(node) - first_block,
                             device_->reservable_bytes() / bytes_of_block(layout, node));
  }
  std::vector<std::shared_ptr<Reservation>> columns = columns_;
  for (const Column& column : std::span(layout.columns()).subspan(columns.size())) {
    const std::int64_t bytes = column.block_bytes();
    if (column.pool == none) {
      columns.push_back(device_->reserve(bytes, bytes));
      columns.back()->commit(bytes);
      continue;
    }
    const Pool& pool = pools[static_cast<std::size_t>(column.pool)];
    columns.push_back(device_->reserve((pool.capacity + first_block) * bytes, bytes));
    columns.back()->commit((pool.room + first_block) * bytes);
  }
  pools_ = std::move(pools);
  columns_ = std::move(columns);
}

void Tree::exclusively(const std::function<void()>& work) {
  device_->exclusively([&] {
    const bool was_open = std::exchange(is_open_, true);
    try {
      work();
    } catch (...) {
      is_open_ = was_open;
      throw;
    }
    is_open_ = was_open;
  });
}

void Tree::extend(const Layout& layout) {
  exclusively([&] {
    auto extended = std::make_shared<SparseLayout>(*layout_);
    extended->extend(layout);
    reserve_columns(*extended);
    layout_ = std::move(extended);
  });
}

std::vector<std::shared_ptr<Allocation>> Tree::allocations() {
  const std::shared_ptr<Tree> self = shared_from_this();
  std::vector<std::shared_ptr<Allocation>> all = {{self, &handle_}};
  for (const auto& each : columns_) all.emplace_back(self, each.get());
  return all;
}

Tree& Tree::of_handle(Slot address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): argument slots hold addresses as integers
  return *reinterpret_cast<Tree*>(address);
}

std::int64_t Tree::block_bytes(int pool) const { return bytes_of_block(*layout_, pool); }

void Tree::commit(int pool, std::int64_t blocks) {
  for (int number = 0; number < std::ssize(columns_); ++number) {
    const Column& each = layout_->column(number);
    if (each.pool == pool) column(number).commit((blocks + first_block) * each.block_bytes());
  }
}

// Changes nothing if it throws.
void Tree::set_room(int pool, std::int64_t blocks) {
  std::int64_t& room = pools_[static_cast<std::size_t>(pool)].room;
  try {
    commit(pool, blocks);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) commit(pool, room);
    throw;
  }
  room = blocks;
}

std::int32_t Tree::make_room(int pool, std::int64_t blocks) {
  const std::scoped_lock lock(mutex_);
  const auto& [capacity, room, held] = pools_[static_cast<std::size_t>(pool)];
  if (blocks <= room) return static_cast<std::int32_t>(room);
  const std::int64_t bytes = block_bytes(pool);
  if (blocks > capacity) refuse(room, bytes, "more would exceed what this process may use");
  const std::int64_t growth = std::clamp(room * bytes / 4, smallest_growth, largest_growth);
  blocks = std::clamp(room + (growth / bytes), blocks, capacity);
  try {
    set_room(pool, blocks);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) throw;
    refuse(room, bytes, error.what());
  }
  return static_cast<std::int32_t>(room);
}

std::int32_t Tree::trim(int pool, std::int64_t blocks) {
  const std::scoped_lock lock(mutex_);
  const auto& [capacity, room, held] = pools_[static_cast<std::size_t>(pool)];
  blocks = std::max(blocks, held);
  if (blocks < room) set_room(pool, blocks);
  return static_cast<std::int32_t>(room);
}

void Tree::hold_room(int pool, std::int64_t blocks) {
  const std::scoped_lock lock(mutex_);
  set_room(pool, blocks);
  pools_[static_cast<std::size_t>(pool)].held = blocks;
}

std::int64_t Tree::room(int pool) const {
  const std::scoped_lock lock(mutex_);
  return pools_[static_cast<std::size_t>(pool)].room;
}

void Tree::deactivate_all(int node) {
  with_columns(*this, [&](HostColumns& columns) { BlockEditor(columns).deactivate_all(node); });
}

std::vector<NodeUsage> Tree::usage() {
  std::vector<NodeUsage> nodes;
  with_columns(*this, [&](HostColumns& columns) {
    nodes.resize(layout_->nodes().size());
    for (const Column& each : layout_->columns()) {
      if (each.role == Role::counters || each.role == Role::mask_snapshot) continue;
      const std::int64_t blocks = each.pool == none ? 1 : columns.count(each.pool, Counter::used);
      nodes[static_cast<std::size_t>(each.node)].bytes += blocks * each.block_bytes();
    }
    const auto usage_of = [&](int node) -> NodeUsage& {
      return nodes[static_cast<std::size_t>(node)];
    };
    for (int number = static_cast<int>(nodes.size()) - 1; number > SparseLayout::root; --number) {
      const Node& node = layout_->node(number);
      usage_of(number).active_cells = CellWalker(columns).count_active(number);
      if (node.axes.empty())
        usage_of(node.parent).bytes += std::exchange(usage_of(number).bytes, 0);
      for (int above = node.parent; node.kind == Kind::list && above != node.head;
           above = layout_->node(above).parent) {
        usage_of(number).bytes += std::exchange(usage_of(above).bytes, 0);
      }
    }
  });
  return nodes;
}

}  // namespace taichi_lite::sparse
