#include "machine/global_memory.h"

#include <string>

#include "failure.h"

namespace simulator {

void Allocation::begin_marking(std::uint64_t launch) {
  marked_launch = launch;
  mark += 2;
  if (marks && mark != 0) return;
  marks.reset(static_cast<std::byte*>(std::calloc(size, 1)));
  if (!marks) fail(Status::out_of_memory, "the host has no memory to track ", size, " bytes");
  mark = 2;
}

Allocation& GlobalMemory::allocate(Allocation::Kind kind, std::uint64_t size, Random& random) {
  // The start is mid-slot, so that an underrun is blamed on the right allocation, and has no more
  // than the alignment that the driver promises.
  constexpr std::uint64_t alignment = 256;
  constexpr std::uint64_t half_slot = std::uint64_t{1} << (slot_bits - 1);
  Allocation::Bytes bytes;
  if (size <= half_slot - alignment) {
    const std::uint64_t padded = (size + alignment - 1) / alignment * alignment;
    bytes.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, padded)));
  }
  if (!bytes) fail(Status::out_of_memory, "the host cannot supply ", size, " bytes");
  random.fill_with_garbage({bytes.get(), size});

  if (kind == Allocation::Kind::host) {
    const auto address = reinterpret_cast<std::uint64_t>(bytes.get());
    return host_[address] = Allocation{kind, address, size, std::move(bytes)};
  }
  const std::uint64_t address =
      ((first_slot_ + slots_.size()) << slot_bits) + half_slot + alignment;
  bytes_in_use_ += size;
  return *slots_.emplace_back(std::make_unique<Allocation>(kind, address, size, std::move(bytes)));
}

void GlobalMemory::free(Allocation& allocation) {
  if (allocation.kind == Allocation::Kind::host) {
    host_.erase(std::uint64_t{allocation.address});
    return;
  }
  bytes_in_use_ -= allocation.size;
  allocation = Allocation{allocation.kind, allocation.address};
}

void GlobalMemory::free_all() {
  for (const auto& allocation : slots_) free(*allocation);
  host_.clear();
}

Allocation* GlobalMemory::find_host(std::uint64_t address, std::uint64_t size) {
  const auto after = host_.upper_bound(address);
  if (after == host_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return allocation.holds(address, size) ? &allocation : nullptr;
}

std::string GlobalMemory::describe_stray(std::uint64_t address) const {
  const std::uint64_t slot = (address >> slot_bits) - first_slot_;
  if (slot >= slots_.size()) return "is in no allocation of this device";
  const Allocation& allocation = *slots_[slot];
  if (allocation.size == 0) return "is in freed memory";
  return "is out of bounds, at offset " +
         std::to_string(static_cast<std::int64_t>(address - allocation.address)) +
         " of an allocation of " + std::to_string(allocation.size) + " bytes";
}

}  // namespace simulator
