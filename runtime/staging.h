// Lets a kernel on a device with memory of its own take arrays that lie in the host's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/strided_copy.h"

namespace taichi_lite {

// Runs staged launches one at a time, copies included, so that threads which pass the same array
// lose none of each other's updates.
class Stager {
 public:
  explicit Stager(std::shared_ptr<Device> device) : device_(std::move(device)) {}

 private:
  friend class StagedLaunch;

  std::shared_ptr<Device> device_;
  std::recursive_mutex mutex_;  // a print sink may launch a kernel
};

// Arrays that overlap on the host share one block on the device, so they alias there in the same
// way. Only an array's own elements are copied back, and only if the kernel may write to it. One
// that overlaps no other is not copied in if the kernel overwrites all of it.
class StagedLaunch {
 public:
  // `host_arrays` are the numbers of the parameters whose slots hold host addresses. This allocates
  // room for copies on the device and points `arguments` there, which may change their Variant.
  StagedLaunch(Stager& stager, const Signature& signature, std::span<Slot> arguments,
               std::span<const int> host_arrays);

  // Copies in, launches and copies back. What a kernel wrote before a failed check is kept.
  void run(Executable& executable, std::span<Slot> results);

 private:
  // One copy between the host and the device.
  struct Transfer {
    std::byte* host = nullptr;
    std::byte* device = nullptr;
    std::int64_t bytes = 0;  // on the device
    // With no loops, the bytes are copied as they are. Otherwise the loops, from the device's side
    // to the host's, pick out scalars of `size` bytes, starting `first` bytes into the device's.
    std::vector<StridedCopy::Loop> loops;
    int size = 1;
    std::int64_t first = 0;
    bool is_overwritten = false;  // so the device has nothing but what the kernel writes
  };
  struct HostArray;

  std::byte* allocate(std::int64_t bytes);
  void stage_packed(const HostArray& array);
  void stage_in_place(std::span<const HostArray> group, Slot end);
  void copy_in() const;
  void copy_back(bool has_finished) const;

  Stager& stager_;
  std::span<Slot> arguments_;
  std::vector<std::shared_ptr<Allocation>> blocks_;
  std::vector<Transfer> uploads_;
  std::vector<Transfer> downloads_;
};

}  // namespace taichi_lite
