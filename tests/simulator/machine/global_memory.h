// Device memory. Its addresses are not canonical on x86-64, so the host faults if it uses one,
// and none is ever reused, so an access to freed memory is always caught.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

#include "machine/random.h"

namespace simulator {

struct Allocation {
  enum class Kind : std::uint8_t { device, host, variable, constant };
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };
  using Bytes = std::unique_ptr<std::byte, Free>;

  bool holds(std::uint64_t first, std::uint64_t length) const {
    return first - address < size && length <= size - (first - address);
  }

  // Makes `marks` ready for this launch.
  void begin_marking(std::uint64_t launch);

  Kind kind = Kind::device;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // zero once freed
  Bytes bytes;

  // A byte for each byte: `mark` if the launch wrote it, and `mark + 1` if the launch read it
  // through the read-only cache. Each launch takes a new mark, which saves clearing them.
  Bytes marks;
  std::uint64_t marked_launch = 0;
  std::uint8_t mark = 0;
};

class GlobalMemory {
 public:
  // Each device has its own range of addresses.
  explicit GlobalMemory(int device) : first_slot_((device + std::uint64_t{1}) << 22) {}

  // Host memory has the same address on the host and the device.
  Allocation& allocate(Allocation::Kind kind, std::uint64_t size, Random& random);
  void free(Allocation& allocation);
  void free_all();

  // Null unless one allocation holds the whole range.
  Allocation* find(std::uint64_t address, std::uint64_t size) {
    const std::uint64_t slot = (address >> slot_bits) - first_slot_;
    if (slot >= slots_.size()) return find_host(address, size);
    return slots_[slot]->holds(address, size) ? slots_[slot].get() : nullptr;
  }

  // Says why `find` finds nothing there.
  std::string describe_stray(std::uint64_t address) const;

  std::uint64_t bytes_in_use() const { return bytes_in_use_; }

 private:
  static constexpr int slot_bits = 36;

  Allocation* find_host(std::uint64_t address, std::uint64_t size);

  std::uint64_t first_slot_;
  std::vector<std::unique_ptr<Allocation>> slots_;
  std::map<std::uint64_t, Allocation> host_;
  std::uint64_t bytes_in_use_ = 0;
};

}  // namespace simulator
