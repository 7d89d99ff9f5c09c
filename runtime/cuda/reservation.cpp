#include "taichi_lite/runtime/cuda/reservation.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/runtime/cuda/allocator.h"

namespace taichi_lite::cuda {
namespace {

// The driver unmaps only whole pieces, and each piece costs it several slow calls. A piece is at
// most this fraction of what lies before it, so 64 GiB take about 80, and trimming leaves little.
constexpr std::int64_t piece_divisor = 8;

std::int64_t whole_pages(const Context& context, std::int64_t bytes) {
  const std::int64_t page = context.page_bytes();
  return (bytes + page - 1) / page * page;
}

std::byte* reserve_addresses(const Context& context, std::int64_t bytes) {
  const Context::Scope scope(context);
  const Driver& driver = context.driver();
  DeviceAddress start = 0;
  driver.check(
      driver.reserve_addresses(&start, static_cast<std::size_t>(whole_pages(context, bytes)),
                               static_cast<std::size_t>(context.page_bytes()), 0, 0),
      "reserve addresses on the GPU for a sparse field");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers
  return reinterpret_cast<std::byte*>(start);
}

}  // namespace

MappedReservation::MappedReservation(std::shared_ptr<const Context> context, std::int64_t bytes,
                                     std::function<void()> make_way)
    : Reservation(reserve_addresses(*context, bytes), bytes),
      context_(std::move(context)),
      make_way_(std::move(make_way)) {}

MappedReservation::~MappedReservation() {
  context_->when_idle([&] {
    if (unmap_after(0) != Status::success) return;
    context_->driver().free_addresses(address_at(0),
                                      static_cast<std::size_t>(whole_pages(*context_, bytes())));
  });
}

DeviceAddress MappedReservation::address_at(std::int64_t offset) const {
  return device_address(address()) + static_cast<DeviceAddress>(offset);
}

Status MappedReservation::map_piece(std::int64_t bytes) {
  const Driver& driver = context_->driver();
  const MemoryProperties properties = context_->memory_properties();
  const auto size = static_cast<std::size_t>(bytes);
  boundaries_.reserve(boundaries_.size() + 1);
  MemoryHandle memory = 0;
  Status status = driver.create_memory(&memory, size, &properties, 0);
  if (status != Status::success) return status;
  status = driver.map(address_at(mapped()), size, 0, memory, 0);
  // The mapping keeps the memory alive.
  driver.release_memory(memory);
  if (status == Status::success) boundaries_.push_back(mapped() + bytes);
  return status;
}

// Maps nothing unless it succeeds.
Status MappedReservation::map_up_to(std::int64_t end) {
  const std::int64_t begin = mapped();
  Status status = Status::success;
  while (status == Status::success && mapped() < end) {
    const std::int64_t largest = whole_pages(*context_, (mapped() / piece_divisor) + 1);
    status = map_piece(std::min(largest, end - mapped()));
  }
  if (status == Status::success) {
    const MemoryAccess access{context_->memory_properties().location, Protection::readwrite};
    status = context_->driver().set_access(address_at(begin), static_cast<std::size_t>(end - begin),
                                           &access, 1);
  }
  if (status != Status::success) context_->driver().check(unmap_after(begin), "free GPU memory");
  return status;
}

// No queued work may be using the pieces: unlike freeing, unmapping need not wait for it.
Status MappedReservation::unmap_after(std::int64_t end) noexcept {
  while (boundaries_.size() > 1) {
    const std::int64_t start = boundaries_[boundaries_.size() - 2];
    if (start < end) break;
    const Status status =
        context_->driver().unmap(address_at(start), static_cast<std::size_t>(mapped() - start));
    if (status != Status::success) return status;
    boundaries_.pop_back();
  }
  return Status::success;
}

void MappedReservation::zero(std::int64_t begin, std::int64_t end) const {
  if (begin >= end) return;
  const Driver& driver = context_->driver();
  driver.check(
      driver.set_bytes(address_at(begin), 0, static_cast<std::size_t>(end - begin), legacy_stream),
      "clear GPU memory");
}

void MappedReservation::commit(std::int64_t bytes) {
  const Context::Scope scope(*context_);
  const Driver& driver = context_->driver();
  if (const std::int64_t begin = mapped(); bytes > begin) {
    const std::int64_t end = whole_pages(*context_, bytes);
    const Status status = with_second_try([&] { return map_up_to(end); }, make_way_);
    if (status == Status::out_of_memory) refuse_allocation(*context_, end - begin);
    driver.check(status, "map memory on the GPU");
    zero(begin, end);
  } else if (bytes < committed_) {
    if (boundaries_[boundaries_.size() - 2] >= bytes) {
      driver.check(driver.synchronize_stream(legacy_stream), "finish the work on the GPU");
      driver.check(unmap_after(bytes), "free GPU memory");
    }
    zero(bytes, std::min(committed_, mapped()));
  }
  committed_ = bytes;
}

}  // namespace taichi_lite::cuda
