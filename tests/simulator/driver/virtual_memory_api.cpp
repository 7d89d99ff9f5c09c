// Reserved addresses, and the memory that is mapped to them.
#include <array>

#include "driver/entry.h"
#include "driver/settings.h"

namespace simulator {

// These are laid out as CUmemLocation, CUmemAllocationProp and CUmemAccessDesc.
struct Location {
  int type;
  int id;
};

struct Properties {
  int type;
  int handle_types;
  Location location;
  void* windows_attributes;
  std::array<unsigned char, 8> flags;
};

struct AccessDescription {
  Location location;
  int flags;
};

namespace {

constexpr std::size_t granularity = std::size_t{2} << 20;

void require_support(unsigned long long flags = 0) {
  if (!settings::has_virtual_memory()) fail(Status::not_supported, "there is no virtual memory");
  if (flags != 0) fail(Status::invalid_value, "the flags must be zero");
}

void require_whole_pages(DeviceAddress address, std::size_t size) {
  if (size == 0 || size % granularity != 0 || address % granularity != 0) {
    fail(Status::invalid_value, "the range of ", size, " bytes at ", Hexadecimal{address},
         " is not a whole number of pages");
  }
}

void require_device_memory(const Properties& properties) {
  constexpr int pinned = 1;
  if (properties.type != pinned || properties.location.type != 1 || properties.handle_types != 0 ||
      properties.windows_attributes || properties.flags != decltype(properties.flags){}) {
    fail(Status::invalid_value, "only plain, pinned memory on a device is simulated");
  }
}

void require_own_device(const Context& context, Location location) {
  if (location.type != 1 || location.id != context.device) {
    fail(Status::invalid_device, "only the current context's device is simulated as a location");
  }
}

Reservation& reservation_of(Context& context, DeviceAddress address, std::size_t size) {
  require_whole_pages(address, size);
  Reservation* reservation = context.memory.find_reservation(address, size);
  if (!reservation) fail(Status::invalid_value, "no reservation holds the range");
  return *reservation;
}

// The mappings that make up exactly this range.
std::vector<Allocation*> mappings_of(Reservation& reservation, DeviceAddress address,
                                     std::size_t size) {
  std::vector<Allocation*> found;
  for (DeviceAddress at = address; at != address + size; at += found.back()->size) {
    const auto mapping = reservation.mappings.find(at);
    if (at > address + size || mapping == reservation.mappings.end()) {
      fail(Status::invalid_value, "the range does not consist of whole mappings");
    }
    found.push_back(&mapping->second.allocation);
  }
  return found;
}

}  // namespace

CUDA_ENTRY cuMemGetAllocationGranularity(std::size_t* bytes, const Properties* properties,
                                         int option) {
  return with_driver([&](Driver& driver) {
    require_support();
    require_device_memory(required(properties));
    driver.require_device(properties->location.id);
    if (option != 0 && option != 1) fail(Status::invalid_value, "unknown option");
    required(bytes) = granularity;
  });
}

// The address that the caller suggests is only a hint.
CUDA_ENTRY cuMemAddressReserve(DeviceAddress* address, std::size_t size, std::size_t alignment,
                               DeviceAddress hint, unsigned long long flags) {
  return with_context([&](Context& context) {
    require_support(flags);
    require_whole_pages(hint, size);
    if ((alignment & (alignment - 1)) != 0) {
      fail(Status::invalid_value, "the alignment is not a power of two");
    }
    required(address) = context.memory.reserve(size).address;
  });
}

CUDA_ENTRY cuMemAddressFree(DeviceAddress address, std::size_t size) {
  return with_context([&](Context& context) {
    const Reservation& reservation = reservation_of(context, address, size);
    if (size != reservation.size) fail(Status::invalid_value, "it is not the whole reservation");
    if (!reservation.mappings.empty()) fail(Status::invalid_value, "memory is still mapped to it");
    context.memory.free(reservation);
  });
}

CUDA_ENTRY cuMemCreate(unsigned long long* handle, std::size_t size, const Properties* properties,
                       unsigned long long flags) {
  return with_context([&](Context& context) {
    require_support(flags);
    require_whole_pages(0, size);
    require_device_memory(required(properties));
    require_own_device(context, properties->location);
    if (size > context.free_bytes()) throw Failure(Status::out_of_memory, "");
    required(handle) = context.memory.create_physical(size);
  });
}

CUDA_ENTRY cuMemRelease(unsigned long long handle) {
  return with_context([&](Context& context) { context.memory.release_physical(handle); });
}

CUDA_ENTRY cuMemMap(DeviceAddress address, std::size_t size, std::size_t offset,
                    unsigned long long handle, unsigned long long flags) {
  return with_context([&](Context& context) {
    require_support(flags);
    Reservation& reservation = reservation_of(context, address, size);
    const std::shared_ptr<PhysicalMemory>& memory = context.memory.physical(handle);
    if (offset != 0 || size != memory->size) {
      fail(Status::not_supported, "memory is mapped whole or not at all");
    }
    if (memory->has_been_mapped) fail(Status::not_supported, "a second mapping is not simulated");
    for (const auto& [start, mapping] : reservation.mappings) {
      if (start < address + size && address < start + mapping.allocation.size) {
        fail(Status::invalid_value, "part of the range is mapped already");
      }
    }
    GlobalMemory::map(reservation, address, size, memory);
  });
}

// NVIDIA does not promise that this waits, so work that is still queued finds the memory gone.
CUDA_ENTRY cuMemUnmap(DeviceAddress address, std::size_t size) {
  return with_context([&](Context& context) {
    Reservation& reservation = reservation_of(context, address, size);
    for (const Allocation* mapping : mappings_of(reservation, address, size)) {
      reservation.mappings.erase(std::uint64_t{mapping->address});
    }
  });
}

CUDA_ENTRY cuMemSetAccess(DeviceAddress address, std::size_t size,
                          const AccessDescription* description, std::size_t count) {
  constexpr int read = 1;
  constexpr int read_and_write = 3;
  return with_context([&](Context& context) {
    if (count != 1) fail(Status::invalid_value, "only access by one device is simulated");
    require_own_device(context, required(description).location);
    const int flags = description->flags;
    if (flags != 0 && flags != read && flags != read_and_write) {
      fail(Status::invalid_value, "unknown flags");
    }
    for (Allocation* mapping : mappings_of(reservation_of(context, address, size), address, size)) {
      mapping->is_readable = flags != 0;
      mapping->is_writable = flags == read_and_write;
    }
  });
}

}  // namespace simulator
