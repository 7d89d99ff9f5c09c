// Allocation, copies and fills.
#include <cstring>

#include "driver/commands.h"
#include "driver/settings.h"

namespace simulator {
namespace {

using Kind = Allocation::Kind;

enum class Use : std::uint8_t { read, write };

// Calls `visit(allocation, offset in it, length, bytes before)` for each part of a range, which has
// several only where it runs over mappings.
void for_each_part(Context& context, DeviceAddress address, std::size_t size, Use use,
                   Status failure, const auto& visit) {
  for (std::size_t done = 0; done < size;) {
    const DeviceAddress at = address + done;
    Allocation* allocation = context.memory.find(at, 1);
    if (!allocation || (use == Use::write && !allocation->is_writable)) {
      fail(failure, "in the range of ", size, " bytes at ", Hexadecimal{address}, ", ",
           Hexadecimal{at}, " ",
           allocation ? "is in read-only memory" : context.memory.describe_stray(at));
    }
    const std::size_t offset = at - allocation->address;
    const std::size_t length = std::min<std::size_t>(size - done, allocation->size - offset);
    visit(*allocation, offset, length, done);
    done += length;
  }
}

void check_range(Context& context, DeviceAddress address, std::size_t size, Use use) {
  for_each_part(context, address, size, use, Status::invalid_value, [](const auto&...) {});
}

// The range is looked up again when the work runs, since it may have been unmapped meanwhile.
void enqueue_on(Context& context, const Stream* stream, DeviceAddress address, std::size_t size,
                Use use, const auto& visit) {
  check_range(context, address, size, use);
  context.enqueue(stream, [=, &context] {
    for_each_part(context, address, size, use, Status::illegal_address, visit);
  });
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
  if (kind == Kind::device && size > context.free_bytes()) throw Failure(Status::out_of_memory, "");
  return context.memory.allocate(kind, size, context.random).address;
}

void release(Context& context, Kind kind, DeviceAddress address) {
  if (address == 0) return;
  // NVIDIA says only that cuMemFree may wait, so work that is still queued finds the memory gone.
  if (kind == Kind::host) context.synchronize_all();
  Allocation* allocation = context.memory.find(address, 1);
  if (!allocation || allocation->address != address || allocation->kind != kind) {
    fail(Status::invalid_value, Hexadecimal{address}, " does not start a live allocation");
  }
  context.memory.free(*allocation);
}

// A copy that touches pageable memory has finished with it when the call returns.
void copy_to_device(Context& context, const Stream* stream, DeviceAddress to, const void* from,
                    std::size_t size, bool wait) {
  if (size == 0) return;
  std::shared_ptr<std::vector<std::byte>> staged;
  if (!is_page_locked(context, from, size) && !wait) {
    const auto* bytes = static_cast<const std::byte*>(from);
    staged = std::make_shared<std::vector<std::byte>>(bytes, bytes + size);
    from = staged->data();
  }
  enqueue_on(
      context, stream, to, size, Use::write,
      [from, staged](Allocation& part, std::size_t offset, std::size_t length, std::size_t done) {
        std::memcpy(part.touch() + offset, static_cast<const std::byte*>(from) + done, length);
      });
  if (wait) context.synchronize(stream);
}

auto reader_into(void* to) {
  return [to](Allocation& part, std::size_t offset, std::size_t length, std::size_t done) {
    std::memcpy(static_cast<std::byte*>(to) + done, part.touch() + offset, length);
  };
}

void copy_to_host(Context& context, const Stream* stream, void* to, DeviceAddress from,
                  std::size_t size, bool wait) {
  if (size == 0) return;
  const bool pageable = !is_page_locked(context, to, size);
  enqueue_on(context, stream, from, size, Use::read, reader_into(to));
  if (wait || pageable) context.synchronize(stream);
}

void copy_on_device(Context& context, const Stream* stream, DeviceAddress to, DeviceAddress from,
                    std::size_t size) {
  if (size == 0) return;
  if (std::max(to, from) - std::min(to, from) < size) {
    fail(Status::invalid_value, "the ranges overlap, which leaves the result undefined");
  }
  check_range(context, from, size, Use::read);
  enqueue_on(
      context, stream, to, size, Use::write,
      [from, &context](Allocation& part, std::size_t offset, std::size_t length, std::size_t done) {
        for_each_part(context, from + done, length, Use::read, Status::illegal_address,
                      reader_into(part.touch() + offset));
      });
}

template <class T>
Status fill_rows(DeviceAddress address, std::size_t pitch, T value, std::size_t width,
                 std::size_t height, Stream* stream,
                 std::source_location entry = std::source_location::current()) {
  const auto body = [&](Context& context) {
    submit(context, stream,
           prepare_fill(context, {address, pitch, value, sizeof(T), width, height}));
  };
  return with_context(body, entry);
}

template <class T>
Status fill(DeviceAddress address, T value, std::size_t count, Stream* stream,
            std::source_location entry = std::source_location::current()) {
  return fill_rows(address, 0, value, count, 1, stream, entry);
}

}  // namespace

Command prepare_fill(Context& context, const FillRequest& request) {
  const auto [address, pitch, value, size, width, height] = request;
  if (size != 1 && size != 2 && size != 4) fail(Status::invalid_value, "a value has a bad size");
  if ((address | pitch) % size != 0) fail(Status::invalid_value, "the address is misaligned");
  if (width > SIZE_MAX / size) fail(Status::invalid_value, "the count is too large");
  const std::size_t row = width * size;
  if (width == 0 || height == 0) return {[] {}};
  if (height > 1 && (pitch < row || height > SIZE_MAX / pitch)) {
    fail(Status::invalid_value, "the rows overlap or are too many");
  }
  check_range(context, address, (height - 1) * pitch + row, Use::write);
  return {[request, row, &context] {
    const auto pattern = std::as_bytes(std::span(&request.value, 1)).first(request.value_bytes);
    const auto set = [&](Allocation& part, std::size_t offset, std::size_t length, std::size_t) {
      part.fill(offset, length, pattern);
    };
    for (std::size_t k = 0; k < request.height; ++k) {
      for_each_part(context, request.address + k * request.pitch, row, Use::write,
                    Status::illegal_address, set);
    }
  }};
}

CUDA_ENTRY cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return with_context([&](Context& context) {
    if (free) *free = context.free_bytes();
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
  return with_context(
      [&](Context& context) { copy_to_device(context, nullptr, to, from, size, true); });
}

CUDA_ENTRY cuMemcpyDtoH_v2(void* to, DeviceAddress from, std::size_t size) {
  return with_context(
      [&](Context& context) { copy_to_host(context, nullptr, to, from, size, true); });
}

CUDA_ENTRY cuMemcpyDtoD_v2(DeviceAddress to, DeviceAddress from, std::size_t size) {
  return with_context([&](Context& context) { copy_on_device(context, nullptr, to, from, size); });
}

CUDA_ENTRY cuMemcpyHtoDAsync_v2(DeviceAddress to, const void* from, std::size_t size,
                                Stream* stream) {
  return with_context(
      [&](Context& context) { copy_to_device(context, stream, to, from, size, false); });
}

CUDA_ENTRY cuMemcpyDtoHAsync_v2(void* to, DeviceAddress from, std::size_t size, Stream* stream) {
  return with_context(
      [&](Context& context) { copy_to_host(context, stream, to, from, size, false); });
}

CUDA_ENTRY cuMemcpyDtoDAsync_v2(DeviceAddress to, DeviceAddress from, std::size_t size,
                                Stream* stream) {
  return with_context([&](Context& context) { copy_on_device(context, stream, to, from, size); });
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

CUDA_ENTRY cuMemsetD2D8Async(DeviceAddress address, std::size_t pitch, unsigned char value,
                             std::size_t width, std::size_t height, Stream* stream) {
  return fill_rows(address, pitch, value, width, height, stream);
}

CUDA_ENTRY cuMemsetD2D32Async(DeviceAddress address, std::size_t pitch, unsigned value,
                              std::size_t width, std::size_t height, Stream* stream) {
  return fill_rows(address, pitch, value, width, height, stream);
}

}  // namespace simulator
