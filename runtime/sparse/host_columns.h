// A sparse tree's columns as the host reads and writes them, whichever device they are on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::sparse {

// The CPU's columns are used in place, and then several threads may each have one of these. A GPU's
// are copied to the host a page at a time, and `flush` copies back what has changed.
class HostColumns {
 public:
  HostColumns(Tree& tree, bool in_place) : tree_(tree), in_place_(in_place) {}

  [[nodiscard]] Tree& tree() const { return tree_; }
  [[nodiscard]] const SparseLayout& layout() const { return tree_.layout(); }
  [[nodiscard]] bool is_in_place() const { return in_place_; }

  // A scalar, which stays where it is until the next `zero`, `fill_on_gpu` or `flush`.
  std::byte* at(int column, std::int64_t offset) {
    return in_place_ ? tree_.column(column).address() + offset : staged(column, offset);
  }
  // A table goes by positions, as the other columns of its node do.
  template <typename Item>
  Item& item(int node, Role role, std::int64_t index) {
    if (role == Role::table) index = layout().table_item(HostMath{}, node, index);
    return *reinterpret_cast<Item*>(
        at(layout().column_of(node, role), index * std::int64_t{sizeof(Item)}));
  }
  std::int32_t& count(int pool, Counter counter) {
    return item<std::int32_t>(SparseLayout::root, Role::counters,
                              SparseLayout::counter_index(pool, counter));
  }

  std::int64_t owner(int pool, std::int64_t block);
  void set_owner(int pool, std::int64_t block, std::int64_t position);

  // Sets whole items to zero.
  void zero(int column, std::int64_t first, std::int64_t count);
  // Sets one scalar of each of `count` items, from the one at this offset on, with no copy.
  void fill_on_gpu(int column, std::int64_t offset, std::span<const std::byte> scalar,
                   std::int64_t count);
  // It has to come before a pool is trimmed, too.
  void flush();

 private:
  struct Page {
    std::vector<std::byte> bytes;
    std::vector<std::byte> as_read;
  };

  std::byte* staged(int column, std::int64_t offset);
  void flush_range(int column, std::int64_t offset, std::int64_t bytes);
  [[nodiscard]] bool has_wide_owners(int pool) const;

  Tree& tree_;
  bool in_place_;
  std::map<std::pair<int, std::int64_t>, Page> pages_;  // by their column and offset
};

// Calls `work` between launches, and keeps its changes even if it throws.
void with_columns(Tree& tree, const std::function<void(HostColumns&)>& work);

}  // namespace taichi_lite::sparse
