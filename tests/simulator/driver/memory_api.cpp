// Allocation, copies and fills.
#include <cstring>

#include "driver/entry.h"
#include "driver/settings.h"

namespace simulator {
namespace {

using Kind = Allocation::Kind;

std::uint64_t free_bytes(const Context& context) {
  const std::uint64_t total = settings::memory_bytes();
  return total - std::min(total, context.memory.bytes_in_use());
}

std::byte* device_bytes(Context& context, DeviceAddress address, std::size_t size) {
  const Allocation* allocation = context.memory.find(address, size);
  if (!allocation) {
    fail(Status::invalid_value, "the range of ", size, " bytes at ", Hexadecimal{address}, " ",
         context.memory.describe_stray(address));
  }
  return allocation->bytes.get() + (address - allocation->address);
}

bool is_page_locked(Context& context, const void* pointer, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address == 0 || address >> 48 != 0) {
    fail(Status::invalid_value, Hexadecimal{address}, " is not a host address");
  }
  return context.memory.find(address, size) != nullptr;
}

DeviceAddress allocate(Context& context, Kind kind, std::size_t size) {
  if (size == 0) fail(Status::invalid_value, "the size is zero");
  if (kind == Kind::device && size > free_bytes(context)) throw Failure(Status::out_of_memory, "");
  return context.memory.allocate(kind, size, context.random).address;
}

void release(Context& context, Kind kind, DeviceAddress address) {
  if (address == 0) return;
  context.synchronize();
  Allocation* allocation = context.memory.find(address, 1);
  if (!allocation || allocation->address != address || allocation->kind != kind) {
    fail(Status::invalid_value, Hexadecimal{address}, " does not start a live allocation");
  }
  context.memory.free(*allocation);
}

// A copy that touches pageable memory has finished with it when the call returns.
void copy_with_host(Context& context, void* to, const void* from, std::size_t size, bool wait) {
  context.enqueue([=] { std::memcpy(to, from, size); });
  if (wait) context.synchronize();
}

void copy_to_device(Context& context, DeviceAddress to, const void* from, std::size_t size,
                    bool wait) {
  if (size == 0) return;
  const bool pageable = !is_page_locked(context, from, size);
  copy_with_host(context, device_bytes(context, to, size), from, size, wait || pageable);
}

void copy_to_host(Context& context, void* to, DeviceAddress from, std::size_t size, bool wait) {
  if (size == 0) return;
  const bool pageable = !is_page_locked(context, to, size);
  copy_with_host(context, to, device_bytes(context, from, size), size, wait || pageable);
}

void copy_on_device(Context& context, DeviceAddress to, DeviceAddress from, std::size_t size) {
  if (size == 0) return;
  if (std::max(to, from) - std::min(to, from) < size) {
    fail(Status::invalid_value, "the ranges overlap, which leaves the result undefined");
  }
  context.enqueue([to = device_bytes(context, to, size), from = device_bytes(context, from, size),
                   size] { std::memcpy(to, from, size); });
}

template <class T>
Status fill(DeviceAddress address, T value, std::size_t count, Stream* stream,
            std::source_location entry = std::source_location::current()) {
  const auto body = [&](Context& context) {
    context.check_stream(stream);
    if (address % sizeof(T) != 0) fail(Status::invalid_value, "the address is misaligned");
    if (count > SIZE_MAX / sizeof(T)) fail(Status::invalid_value, "the count is too large");
    if (count == 0) return;
    T* first = reinterpret_cast<T*>(device_bytes(context, address, count * sizeof(T)));
    context.enqueue([=] { std::fill_n(first, count, value); });
  };
  return with_context(body, entry);
}

}  // namespace

CUDA_ENTRY cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return with_context([&](Context& context) {
    if (free) *free = free_bytes(context);
    if (total) *total = settings::memory_bytes();
  });
}

CUDA_ENTRY cuMemAlloc_v2(DeviceAddress* address, std::size_t size) {
  return with_context(
      [&](Context& context) { required(address) = allocate(context, Kind::device, size); });
}

CUDA_ENTRY cuMemFree_v2(DeviceAddress address) {
  return with_context([&](Context& context) { release(context, Kind::device, address); });
}

// With unified addressing, all page-locked memory is mapped, whatever the flags say.
CUDA_ENTRY cuMemHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  return with_context([&](Context& context) {
    required(pointer) = reinterpret_cast<void*>(allocate(context, Kind::host, size));
  });
}

CUDA_ENTRY cuMemAllocHost_v2(void** pointer, std::size_t size) {
  return cuMemHostAlloc(pointer, size, 0);
}

CUDA_ENTRY cuMemFreeHost(void* pointer) {
  return with_context([&](Context& context) {
    release(context, Kind::host, reinterpret_cast<DeviceAddress>(pointer));
  });
}

CUDA_ENTRY cuMemHostGetDevicePointer_v2(DeviceAddress* address, void* pointer, unsigned flags) {
  return with_context([&](Context& context) {
    if (flags != 0) fail(Status::invalid_value, "the flags must be zero");
    if (!is_page_locked(context, pointer, 1)) fail(Status::invalid_value, "the memory is pageable");
    required(address) = reinterpret_cast<DeviceAddress>(pointer);
  });
}

CUDA_ENTRY cuMemcpyHtoD_v2(DeviceAddress to, const void* from, std::size_t size) {
  return with_context([&](Context& context) { copy_to_device(context, to, from, size, true); });
}

CUDA_ENTRY cuMemcpyDtoH_v2(void* to, DeviceAddress from, std::size_t size) {
  return with_context([&](Context& context) { copy_to_host(context, to, from, size, true); });
}

CUDA_ENTRY cuMemcpyDtoD_v2(DeviceAddress to, DeviceAddress from, std::size_t size) {
  return with_context([&](Context& context) { copy_on_device(context, to, from, size); });
}

CUDA_ENTRY cuMemcpyHtoDAsync_v2(DeviceAddress to, const void* from, std::size_t size,
                                Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    copy_to_device(context, to, from, size, false);
  });
}

CUDA_ENTRY cuMemcpyDtoHAsync_v2(void* to, DeviceAddress from, std::size_t size, Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    copy_to_host(context, to, from, size, false);
  });
}

CUDA_ENTRY cuMemcpyDtoDAsync_v2(DeviceAddress to, DeviceAddress from, std::size_t size,
                                Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    copy_on_device(context, to, from, size);
  });
}

CUDA_ENTRY cuMemsetD8_v2(DeviceAddress address, unsigned char value, std::size_t count) {
  return fill(address, value, count, nullptr);
}

CUDA_ENTRY cuMemsetD16_v2(DeviceAddress address, unsigned short value, std::size_t count) {
  return fill(address, value, count, nullptr);
}

CUDA_ENTRY cuMemsetD32_v2(DeviceAddress address, unsigned value, std::size_t count) {
  return fill(address, value, count, nullptr);
}

CUDA_ENTRY cuMemsetD8Async(DeviceAddress address, unsigned char value, std::size_t count,
                           Stream* stream) {
  return fill(address, value, count, stream);
}

CUDA_ENTRY cuMemsetD16Async(DeviceAddress address, unsigned short value, std::size_t count,
                            Stream* stream) {
  return fill(address, value, count, stream);
}

CUDA_ENTRY cuMemsetD32Async(DeviceAddress address, unsigned value, std::size_t count,
                            Stream* stream) {
  return fill(address, value, count, stream);
}

}  // namespace simulator
