#include "taichi_lite/runtime/sparse/host_columns.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "taichi_lite/runtime/cpu/pages.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"

namespace taichi_lite::sparse {
namespace {

// A device commits memory in multiples of this, or up to the end of a column.
constexpr std::int64_t page_bytes = std::int64_t{32} << 10;
// Only a part of such a block may ever have been touched, so its pages go back to the system.
constexpr std::int64_t large_block = std::int64_t{1} << 20;
// The same for a column that is as large as its whole domain.
constexpr std::int64_t large_column = std::int64_t{64} << 20;

}  // namespace

std::byte* HostColumns::staged(int column, std::int64_t offset) {
  const std::int64_t start = offset / page_bytes * page_bytes;
  Page& page = pages_[{column, start}];
  if (page.bytes.empty()) {
    const Reservation& memory = tree_.column(column);
    page.as_read.resize(static_cast<std::size_t>(std::min(page_bytes, memory.bytes() - start)));
    tree_.device().copy_to_host(page.as_read.data(), memory.address() + start,
                                std::ssize(page.as_read));
    page.bytes = page.as_read;
  }
  return page.bytes.data() + (offset - start);
}

// Copies back only from the first byte that has changed to the last.
void HostColumns::flush_range(int column, std::int64_t offset, std::int64_t bytes) {
  const auto end = pages_.lower_bound({column, offset + bytes});
  for (auto at = pages_.lower_bound({column, offset / page_bytes * page_bytes}); at != end;) {
    const auto entry = pages_.extract(at++);
    const auto& [now, as_read] = entry.mapped();
    if (now.empty() || now == as_read) continue;
    const auto first = std::ranges::mismatch(now, as_read).in1;
    const auto last = std::mismatch(now.rbegin(), now.rend(), as_read.rbegin()).first.base();
    tree_.device().copy_from_host(
        tree_.column(column).address() + entry.key().second + (first - now.begin()), &*first,
        last - first);
  }
}

void HostColumns::flush() {
  while (!pages_.empty()) {
    const auto [column, offset] = pages_.begin()->first;
    flush_range(column, offset, page_bytes);
  }
}

void HostColumns::fill_on_gpu(int column, std::int64_t offset, std::span<const std::byte> scalar,
                              std::int64_t count) {
  const std::int64_t stride = layout().column(column).item_bytes;
  flush_range(column, offset, count * stride);
  dynamic_cast<cuda::CudaDevice&>(tree_.device())
      .fill_strided(tree_.column(column).address() + offset, scalar, stride, count);
}

bool HostColumns::has_wide_owners(int pool) const {
  return layout().column(layout().column_of(pool, Role::owner)).item_bytes == 8;
}

std::int64_t HostColumns::owner(int pool, std::int64_t block) {
  return has_wide_owners(pool) ? item<std::int64_t>(pool, Role::owner, block)
                               : item<std::int32_t>(pool, Role::owner, block);
}

void HostColumns::set_owner(int pool, std::int64_t block, std::int64_t position) {
  if (has_wide_owners(pool)) {
    item<std::int64_t>(pool, Role::owner, block) = position;
  } else {
    item<std::int32_t>(pool, Role::owner, block) = static_cast<std::int32_t>(position);
  }
}

void HostColumns::zero(int column, std::int64_t first, std::int64_t count) {
  const Column& described = layout().column(column);
  std::byte* const start = tree_.column(column).address() + (first * described.item_bytes);
  const std::int64_t bytes = count * described.item_bytes;
  if (!in_place_) {
    flush_range(column, first * described.item_bytes, bytes);
    tree_.device().fill(start, std::array<std::byte, 1>{}, bytes);
  } else if (std::min(bytes, described.block_bytes()) >=
             (described.pool == none ? large_column : large_block)) {
    cpu::discard_pages(start, bytes);
  } else {
    std::memset(start, 0, static_cast<std::size_t>(bytes));
  }
}

void with_columns(Tree& tree, const std::function<void(HostColumns&)>& work) {
  tree.exclusively([&] {
    HostColumns columns(tree, tree.device().arch() == Arch::x64);
    try {
      work(columns);
    } catch (...) {
      columns.flush();
      throw;
    }
    columns.flush();
  });
}

}  // namespace taichi_lite::sparse
