// What every backend offers: memory, and a place to run compiled kernels one after another.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "taichi_lite/runtime/signature.h"

namespace taichi_lite {

enum class Arch : std::uint8_t { x64, cuda };

// A block of a device's memory, freed with its last owner. It may outlive the device object.
class Allocation {
 public:
  Allocation(std::byte* address, std::int64_t bytes) : address_(address), bytes_(bytes) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  // Only the CPU's addresses can be dereferenced by the host.
  [[nodiscard]] std::byte* address() const { return address_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

  // How many arrays of other libraries view it, and so may change it unseen.
  std::atomic<int> exports = 0;
  // Another library has had its address. On a GPU, that library's work may still be queued, on any
  // stream, when the last owner lets go.
  std::atomic<bool> was_exported = false;

 private:
  std::byte* address_;
  std::int64_t bytes_;
};

// Addresses that get memory only as it is needed, from the first one on. It starts with none.
class Reservation : public Allocation {
 public:
  using Allocation::Allocation;

  // Makes the first `bytes` usable, and on to the next multiple of 32 KiB or to the end. What is
  // new among them holds zeros. A smaller number than before gives the rest back. Throws an Error
  // of kind `out_of_memory`, and then changes nothing.
  virtual void commit(std::int64_t bytes) = 0;
};

class Replayer;

// Machine code for one variant of a kernel, loaded on a device.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  // Runs after every earlier launch on the device, from whichever thread. `results` is filled
  // before it returns. A failed check throws an Error of kind `assertion`.
  virtual void launch(std::span<const Slot> arguments, std::span<Slot> results) = 0;
  // For a list of launches on this code's device. Null if they are as quick one by one.
  virtual std::unique_ptr<Replayer> make_replayer();
};

using PrintSink = std::function<void(std::string_view)>;

struct DeviceOptions {
  std::uint64_t random_seed = 0;
  int max_threads = 0;  // CPU; 0 means all that affinity and container quotas allow
  // Receives what kernels print, possibly on another thread. Empty means standard output.
  PrintSink print = {};

  [[nodiscard]] PrintSink print_sink() const;
};

// Work that the host does on a span of a device's memory, in independent items.
struct HostPass {
  enum class Access : std::uint8_t { read, update, overwrite };

  std::byte* address = nullptr;  // on the device
  std::int64_t bytes = 0;
  Access access = Access::update;
  std::int64_t items = 0;
  // Handles items [begin, end), given the span as the host sees it. Several threads may run it at
  // once, and it does not throw.
  std::function<void(std::byte* span, std::int64_t begin, std::int64_t end)> body;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual Arch arch() const = 0;
  // The memory is zeroed. Throws an Error of kind `out_of_memory`.
  virtual std::shared_ptr<Allocation> allocate(std::int64_t bytes) = 0;
  // The same with unspecified contents, for a caller that writes whatever it reads.
  virtual std::shared_ptr<Allocation> allocate_uncleared(std::int64_t bytes) {
    return allocate(bytes);
  }
  // For the columns of sparse trees. `item_bytes` is how much of it is likely to be used at a time.
  // Unless a device overrides these, it allocates the whole at once, and offers 64 MiB.
  virtual std::shared_ptr<Reservation> reserve(std::int64_t bytes, std::int64_t item_bytes);
  // The most that is worth reserving for one purpose.
  [[nodiscard]] virtual std::int64_t reservable_bytes() const;
  // Calls `work` after every earlier launch, and lets no other begin meanwhile. On the CPU, `work`
  // may call only `reserve` and `allocate` of this device.
  virtual void exclusively(const std::function<void()>& work) { work(); }

  // Copies are ordered with launches, and have finished with the host's memory when they return.
  virtual void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) = 0;
  virtual void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) = 0;
  // These three are ordered like a copy. Unless a device overrides them, they stage the data in
  // host memory. The spans of `copy_within` do not overlap, and `fill` repeats a pattern `count`
  // times.
  virtual void copy_within(std::byte* to, const std::byte* from, std::int64_t bytes);
  virtual void fill(std::byte* address, std::span<const std::byte> pattern, std::int64_t count);
  virtual void run_on_host(const HostPass& pass);
  virtual void synchronize() = 0;
};

}  // namespace taichi_lite
