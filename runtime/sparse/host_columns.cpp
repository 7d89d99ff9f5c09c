#include "taichi_lite/runtime/sparse/host_columns.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "taichi_lite/runtime/cpu/pages.h"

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

void HostColumns::flush() {
  for (const auto& [place, page] : std::exchange(pages_, {})) {
    if (page.bytes == page.as_read || page.bytes.empty()) continue;
    tree_.device().copy_from_host(tree_.column(place.first).address() + place.second,
                                  page.bytes.data(), std::ssize(page.bytes));
  }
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
    flush();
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
