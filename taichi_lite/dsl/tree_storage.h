// The layout and the memory that a tree's nodes and fields share.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "taichi_lite/dsl/tree.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::dsl::detail {

// Any thread may use it.
class TreeStorage {
 public:
  struct Description {
    Layout layout;
    std::map<Layout::NodeId, std::vector<PlacedField>> fields;  // by their node, in order
    std::map<Layout::NodeId, quant::Word> words;  // of quantised fields, by their leaves
  };
  // It never changes, but for what the memory holds.
  struct Allocated : Description {
    std::shared_ptr<Allocation> dense;     // of the fields with no sparse node above them
    std::shared_ptr<sparse::Tree> sparse;  // null if every node is dense
  };

  TreeStorage(std::shared_ptr<Device> device, DType index)
      : device_(std::move(device)), index_(index) {}

  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }
  [[nodiscard]] DType index() const { return index_; }

  // Throws once the memory is allocated. Nothing changes if `change` throws.
  void describe(const std::function<void(Description&)>& change);
  // The first call allocates the memory.
  const Allocated& allocated();
  // Null before that.
  const Allocated* if_allocated();

 private:
  std::shared_ptr<Device> device_;
  DType index_;
  std::mutex mutex_;
  Description description_;
  std::unique_ptr<const Allocated> allocated_;
};

}  // namespace taichi_lite::dsl::detail
