// The memory of one sparse tree on one device.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/sparse/sparse_layout.h"

namespace taichi_lite::sparse {

// What one node holds now.
struct NodeUsage {
  std::int64_t active_cells = 0;
  // Of its columns, for the blocks that have been handed out. A list counts the pointers to its
  // chunks, and a node with no axes counts for its parent.
  std::int64_t bytes = 0;
};

// Any thread may use it. Each of its allocations keeps the whole tree alive.
class Tree : public std::enable_shared_from_this<Tree> {
 public:
  // Nothing in it is active. Throws an Error of kind `out_of_memory`.
  static std::shared_ptr<Tree> create(std::shared_ptr<Device> device, SparseLayout layout);
  Tree(std::shared_ptr<Device> device, SparseLayout layout);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree() = default;

  // Adds zeroed columns for the leaves that `layout` has gained, such as gradients. A kernel that
  // was compiled before would not clear them when it deactivates, so it must be compiled again.
  void extend(const Layout& layout);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] const SparseLayout& layout() const { return *layout_; }
  // It never changes; `extend` makes another.
  [[nodiscard]] std::shared_ptr<const SparseLayout> shared_layout() const { return layout_; }

  // What a kernel takes for the tree, as consecutive memory parameters: the handle, and then each
  // column. The handle has no bytes. Its address tells the runtime which tree a launch is given.
  [[nodiscard]] std::vector<std::shared_ptr<Allocation>> allocations();
  static Tree& of_handle(Slot address);

  [[nodiscard]] Reservation& column(int number) const {
    return *columns_[static_cast<std::size_t>(number)];
  }
  // It does not keep the tree alive.
  [[nodiscard]] const std::shared_ptr<Reservation>& shared_column(int number) const {
    return columns_[static_cast<std::size_t>(number)];
  }

  // Calls `work` between launches. Meanwhile `is_open` tells the device to leave the pools alone.
  void exclusively(const std::function<void()>& work);
  [[nodiscard]] bool is_open() const { return is_open_; }

  // Deactivates every cell of the sparse nodes at and below this one.
  void deactivate_all(int node);
  [[nodiscard]] std::vector<NodeUsage> usage();

  // For BlockEditor, which keeps `Counter::room` equal to what these two give.
  //
  // Gives memory to at least that many blocks of the pool, and gives how many have some. Throws an
  // Error of kind `out_of_memory`.
  std::int32_t make_room(int pool, std::int64_t blocks);
  // Takes it from those after the first `blocks`, which hold zeros.
  std::int32_t trim(int pool, std::int64_t blocks);
  // For a device whose pools cannot grow during a launch. Gives memory to exactly that many blocks,
  // which `trim` then leaves. Throws an Error of kind `out_of_memory`, and then changes nothing.
  void hold_room(int pool, std::int64_t blocks);
  [[nodiscard]] std::int64_t room(int pool) const;
  // How many blocks the pool can ever have, not counting the first two.
  [[nodiscard]] std::int64_t capacity(int pool) const {
    return pools_[static_cast<std::size_t>(pool)].capacity;
  }
  // Of all the pool's columns together.
  [[nodiscard]] std::int64_t block_bytes(int pool) const;

 private:
  struct Pool {
    std::int64_t capacity = 0;
    std::int64_t room = 0;
    std::int64_t held = 0;
  };

  void reserve_columns(const SparseLayout& layout);
  void commit(int pool, std::int64_t blocks);
  void set_room(int pool, std::int64_t blocks);

  std::shared_ptr<Device> device_;
  std::shared_ptr<const SparseLayout> layout_;
  Allocation handle_;
  std::vector<std::shared_ptr<Reservation>> columns_;
  bool is_open_ = false;
  mutable std::mutex mutex_;  // guards the pools' room
  std::vector<Pool> pools_;   // for each node
};

}  // namespace taichi_lite::sparse
