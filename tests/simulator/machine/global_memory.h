// Device memory. Its addresses are not canonical on x86-64, so the host faults if it uses one,
// and none is ever reused, so an access to freed memory is always caught.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "machine/random.h"

namespace simulator {

struct Allocation {
  enum class Kind : std::uint8_t { device, host, variable, constant, mapped };
  // Frees what the heap gave, or else unmaps `mapped_bytes`.
  struct Free {
    void operator()(std::byte* bytes) const;
    std::uint64_t mapped_bytes;
  };
  using Bytes = std::unique_ptr<std::byte, Free>;

  bool holds(std::uint64_t first, std::uint64_t length) const {
    return first - address < size && length <= size - (first - address);
  }

  // Makes `marks` ready for this launch.
  void begin_marking(std::uint64_t launch);

  // The bytes, for reading or writing.
  std::byte* touch();
  // Sets a range to one value. The host keeps no memory for a mapping's whole pages of zeros.
  void fill(std::uint64_t offset, std::uint64_t length, std::span<const std::byte> pattern);

  Kind kind = Kind::device;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // zero once freed
  Bytes bytes;

  // Of a mapping, which gets its garbage only when it is first used.
  bool awaits_garbage = false;
  bool is_readable = true;
  bool is_writable = true;

  // A byte for each byte: `mark` if the launch wrote it, and `mark + 1` if the launch read it
  // through the read-only cache. Each launch takes a new mark, which saves clearing them.
  Bytes marks;
  std::uint64_t marked_launch = 0;
  std::uint8_t mark = 0;
};

// What cuMemCreate makes. It counts as in use for as long as a handle or a mapping holds it.
struct PhysicalMemory {
  std::uint64_t size = 0;
  bool has_been_mapped = false;
};

// Addresses that memory can be mapped to.
struct Reservation {
  struct Mapping {
    Allocation allocation;
    std::shared_ptr<PhysicalMemory> memory;
  };

  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::map<std::uint64_t, Mapping> mappings;  // by address
};

class GlobalMemory {
 public:
  // Each device has its own range of addresses.
  explicit GlobalMemory(int device) : first_slot_((device + std::uint64_t{1}) << 22) {}

  GlobalMemory(const GlobalMemory&) = delete;
  GlobalMemory& operator=(const GlobalMemory&) = delete;

  // Host memory has the same address on the host and the device.
  Allocation& allocate(Allocation::Kind kind, std::uint64_t size, Random& random);
  void free(Allocation& allocation);
  void free_all();

  Reservation& reserve(std::uint64_t size);
  void free(const Reservation& reservation);
  // Null unless one reservation holds the whole range.
  Reservation* find_reservation(std::uint64_t address, std::uint64_t size);

  std::uint64_t create_physical(std::uint64_t size);
  // Fails for an unknown handle.
  const std::shared_ptr<PhysicalMemory>& physical(std::uint64_t handle) const;
  void release_physical(std::uint64_t handle);
  // The range is free, and cannot be accessed yet.
  static void map(Reservation& reservation, std::uint64_t address, std::uint64_t size,
                  std::shared_ptr<PhysicalMemory> memory);

  // Null unless one allocation holds the whole range.
  Allocation* find(std::uint64_t address, std::uint64_t size) {
    const std::uint64_t slot = (address >> slot_bits) - first_slot_;
    if (slot >= slots_.size()) return find_host(address, size);
    return slots_[slot]->holds(address, size) ? slots_[slot].get() : find_mapped(address, size);
  }

  // Says why `find` finds nothing there.
  std::string describe_stray(std::uint64_t address) const;

  std::uint64_t bytes_in_use() const { return bytes_in_use_; }

 private:
  static constexpr int slot_bits = 36;

  static constexpr std::uint64_t half_slot = std::uint64_t{1} << (slot_bits - 1);

  std::uint64_t middle_of_next_slot() const {
    return ((first_slot_ + slots_.size()) << slot_bits) + half_slot;
  }
  Allocation* find_host(std::uint64_t address, std::uint64_t size);
  Allocation* find_mapped(std::uint64_t address, std::uint64_t size);

  std::uint64_t first_slot_;
  std::vector<std::unique_ptr<Allocation>> slots_;
  std::map<std::uint64_t, Allocation> host_;
  std::uint64_t bytes_in_use_ = 0;
  // These come after the count, which their memory lowers when it goes.
  std::map<std::uint64_t, Reservation> reservations_;  // by the slot, whose allocation is empty
  std::map<std::uint64_t, std::shared_ptr<PhysicalMemory>> handles_;
  std::uint64_t last_handle_ = 0;
};

}  // namespace simulator
