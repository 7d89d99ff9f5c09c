// Address space for the columns of sparse trees, whose pages are committed when first touched.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "taichi_lite/runtime/cpu/pages.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::cpu {

// What all the reservations of one device have been promised. Any thread may use it.
class MemoryBudget {
 public:
  // Throws an Error of kind `out_of_memory`.
  void take(std::int64_t bytes);
  void give_back(std::int64_t bytes) { taken_ -= bytes; }
  // Counts the reservations.
  std::uint32_t next_number() { return reservations_++; }

 private:
  std::atomic<std::int64_t> taken_ = 0;
  std::atomic<std::int64_t> unchecked_ = 0;  // taken since the system was last asked
  std::atomic<std::uint32_t> reservations_ = 0;
};

class PageReservation final : public Reservation {
 public:
  // This many bytes on each side can be read too, so a vector load may overhang a block.
  static constexpr std::int64_t margin = std::int64_t{64} << 10;

  // Throws an Error of kind `out_of_memory`.
  static std::shared_ptr<PageReservation> create(std::shared_ptr<MemoryBudget> budget,
                                                 std::int64_t bytes, std::int64_t item_bytes);
  PageReservation(std::shared_ptr<MemoryBudget> budget, Pages pages, std::byte* address,
                  std::int64_t bytes);
  PageReservation(const PageReservation&) = delete;
  PageReservation& operator=(const PageReservation&) = delete;
  ~PageReservation() override;

  void commit(std::int64_t bytes) override;
  [[nodiscard]] std::int64_t committed() const {
    return committed_.load(std::memory_order_acquire);
  }

  // Address space of the same size, for a thread's copy. It holds zeros past what is committed.
  // One thread at a time may call it. Throws an Error of kind `out_of_memory`.
  std::byte* spare(std::size_t number);

 private:
  std::shared_ptr<MemoryBudget> budget_;
  Pages pages_;
  std::atomic<std::int64_t> committed_ = 0;
  std::vector<Pages> spares_;
};

}  // namespace taichi_lite::cpu
