#include "machine/global_memory.h"

#include <sys/mman.h>

#include <string>

#include "failure.h"

namespace simulator {

void Allocation::Free::operator()(std::byte* bytes) const {
  if (mapped_bytes == 0) return std::free(bytes);
  munmap(bytes, mapped_bytes);
}

std::byte* Allocation::touch() {
  if (awaits_garbage) Random(address).fill_with_garbage({bytes.get(), size});
  awaits_garbage = false;
  return bytes.get();
}

void Allocation::fill(std::uint64_t offset, std::uint64_t length,
                      std::span<const std::byte> pattern) {
  constexpr std::uint64_t host_page = 4096;
  if (length == size) awaits_garbage = false;
  std::byte* const first = touch() + offset;
  if (std::ranges::count(pattern, pattern.front()) < std::ssize(pattern)) {
    for (std::byte* at = first; at < first + length;) at = std::ranges::copy(pattern, at).out;
    return;
  }
  std::uint64_t head = length;
  std::uint64_t pages = 0;
  if (kind == Kind::mapped && pattern.front() == std::byte{0} && length > 2 * host_page) {
    head = -offset % host_page;
    pages = (length - head) / host_page * host_page;
    if (madvise(first + head, pages, MADV_DONTNEED) != 0) pages = 0;
  }
  std::fill_n(first, head, pattern.front());
  std::fill(first + head + pages, first + length, pattern.front());
}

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
  const std::uint64_t address = middle_of_next_slot() + alignment;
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
  reservations_.clear();
  handles_.clear();
}

Reservation& GlobalMemory::reserve(std::uint64_t size) {
  if (size > half_slot)
    fail(Status::out_of_memory, "a reservation holds at most ", half_slot, " bytes");
  const std::uint64_t address = middle_of_next_slot();
  slots_.push_back(std::make_unique<Allocation>(Allocation::Kind::mapped, address));
  Reservation& reservation = reservations_[address >> slot_bits];
  reservation.address = address;
  reservation.size = size;
  return reservation;
}

void GlobalMemory::free(const Reservation& reservation) {
  reservations_.erase(reservation.address >> slot_bits);
}

Reservation* GlobalMemory::find_reservation(std::uint64_t address, std::uint64_t size) {
  const auto found = reservations_.find(address >> slot_bits);
  if (found == reservations_.end()) return nullptr;
  Reservation& reservation = found->second;
  const std::uint64_t offset = address - reservation.address;
  return offset < reservation.size && size <= reservation.size - offset ? &reservation : nullptr;
}

std::uint64_t GlobalMemory::create_physical(std::uint64_t size) {
  bytes_in_use_ += size;
  const auto give_back = [this](PhysicalMemory* memory) {
    bytes_in_use_ -= memory->size;
    delete memory;
  };
  handles_[++last_handle_] = std::shared_ptr<PhysicalMemory>(new PhysicalMemory{size}, give_back);
  return last_handle_;
}

const std::shared_ptr<PhysicalMemory>& GlobalMemory::physical(std::uint64_t handle) const {
  const auto found = handles_.find(handle);
  if (found == handles_.end()) fail(Status::invalid_value, "no memory has the handle ", handle);
  return found->second;
}

void GlobalMemory::release_physical(std::uint64_t handle) {
  physical(handle);
  handles_.erase(handle);
}

void GlobalMemory::map(Reservation& reservation, std::uint64_t address, std::uint64_t size,
                       std::shared_ptr<PhysicalMemory> memory) {
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) fail(Status::out_of_memory, "the host cannot supply ", size, " bytes");
  memory->has_been_mapped = true;
  reservation.mappings[address] = {
      {.kind = Allocation::Kind::mapped,
       .address = address,
       .size = size,
       .bytes = {static_cast<std::byte*>(pages), Allocation::Free{size}},
       .awaits_garbage = true,
       .is_readable = false,
       .is_writable = false},
      std::move(memory)};
}

Allocation* GlobalMemory::find_mapped(std::uint64_t address, std::uint64_t size) {
  Reservation* const reservation = find_reservation(address, size);
  if (!reservation) return nullptr;
  const auto after = reservation->mappings.upper_bound(address);
  if (after == reservation->mappings.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second.allocation;
  return allocation.is_readable && allocation.holds(address, size) ? &allocation : nullptr;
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
  if (reservations_.contains(address >> slot_bits)) {
    return "has no accessible memory mapped to it, at offset " +
           std::to_string(static_cast<std::int64_t>(address - allocation.address)) +
           " of a reservation";
  }
  if (allocation.size == 0) return "is in freed memory";
  return "is out of bounds, at offset " +
         std::to_string(static_cast<std::int64_t>(address - allocation.address)) +
         " of an allocation of " + std::to_string(allocation.size) + " bytes";
}

}  // namespace simulator
