#include "taichi_lite/runtime/cpu/reservation.h"

#include <sys/mman.h>

#include <iomanip>
#include <utility>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/spare_memory.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {
namespace {

constexpr std::int64_t huge_page = std::int64_t{2} << 20;
// Asking the system takes a few file reads, so it waits until this much has been taken.
constexpr std::int64_t check_interval = std::int64_t{32} << 20;
// Left for the rest of the program, and for what was promised but is not touched yet.
constexpr std::int64_t headroom_divisor = 32;
// Columns that start alike would compete for the same cache sets.
constexpr std::int64_t stagger_step = 17 * cache_line;

}  // namespace

void MemoryBudget::take(std::int64_t bytes) {
  const std::int64_t taken = taken_ += bytes;
  if (unchecked_.fetch_add(bytes) + bytes < check_interval) return;
  const MemoryLimits limits = memory_limits();
  const std::int64_t headroom = check_interval + (limits.total / headroom_divisor);
  if (bytes + headroom <= limits.spare && taken + headroom <= limits.total) {
    unchecked_ = 0;
    return;
  }
  taken_ -= bytes;
  const auto gibibytes = [](std::int64_t count) { return static_cast<double>(count) * 0x1p-30; };
  throw Error(
      ErrorKind::out_of_memory,
      concatenate(std::fixed, std::setprecision(1), "cannot allocate ", bytes, " more bytes; of ",
                  gibibytes(limits.total), " GiB of memory, sparse fields hold ",
                  gibibytes(taken - bytes), " and ", gibibytes(limits.spare), " are free"));
}

std::shared_ptr<PageReservation> PageReservation::create(std::shared_ptr<MemoryBudget> budget,
                                                         std::int64_t bytes,
                                                         std::int64_t item_bytes) {
  const std::int64_t stagger = budget->next_number() * stagger_step % page_bytes;
  const std::int64_t length = margin + stagger + bytes + margin;
  Pages pages = reserve_pages(length);
  // Small blocks fill a column from its start, so past its first megabytes huge pages waste little.
  // A large item, such as a table, may be touched only here and there.
  madvise(pages.get(), static_cast<std::size_t>(length), MADV_NOHUGEPAGE);
  if (item_bytes < huge_page / 8 && length > 2 * huge_page) {
    madvise(pages.get() + huge_page, static_cast<std::size_t>(length - huge_page), MADV_HUGEPAGE);
  }
  std::byte* const address = pages.get() + margin + stagger;
  return std::make_shared<PageReservation>(std::move(budget), std::move(pages), address, bytes);
}

PageReservation::PageReservation(std::shared_ptr<MemoryBudget> budget, Pages pages,
                                 std::byte* address, std::int64_t bytes)
    : Reservation(address, bytes), budget_(std::move(budget)), pages_(std::move(pages)) {}

PageReservation::~PageReservation() { budget_->give_back(committed()); }

void PageReservation::commit(std::int64_t bytes) {
  const std::int64_t before = committed();
  if (bytes > before) budget_->take(bytes - before);
  if (bytes < before) {
    budget_->give_back(before - bytes);
    discard_pages(address() + bytes, before - bytes);
    // A loop may be using the first part of each, if its pool has just failed to grow.
    for (const Pages& spare : spares_) {
      if (spare) discard_pages(spare.get() + bytes, before - bytes);
    }
  }
  committed_.store(bytes, std::memory_order_release);
}

std::byte* PageReservation::spare(std::size_t number) {
  if (spares_.size() <= number) spares_.resize(number + 1);
  if (!spares_[number]) spares_[number] = reserve_pages(bytes());
  return spares_[number].get();
}

}  // namespace taichi_lite::cpu
