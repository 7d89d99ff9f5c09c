// Turns a thread's address into host memory, or into a fault.
#pragma once

#include <cstring>

#include "machine/warp.h"

namespace simulator {

enum class Access : std::uint8_t { load, read_only_load, store, atomic };

// Generic addresses reach the other state spaces through windows below device memory.
inline constexpr int window_bits = 48;
constexpr std::uint64_t window(Space space) {
  return space >= Space::shared ? std::uint64_t{static_cast<std::uint8_t>(space)} << window_bits
                                : 0;
}

// The allocation or the variable that holds an access.
struct Region {
  std::uint64_t address;
  std::uint64_t size;
  std::byte* bytes;
  Allocation* allocation;  // null outside global memory
  bool is_private;         // to the lane, so that another finds other bytes at the same address
};

// The full rules, of which `Accessor` inlines the commonest case.
Region locate(Warp& warp, int lane, Space space, std::uint64_t address, std::uint64_t size,
              Access access);

[[noreturn]] void fail_read_only_conflict(std::uint64_t address);

// One instruction's accesses. Its lanes mostly stay in one region, which this remembers.
class Accessor {
 public:
  Accessor(const Instruction& instruction, Warp& warp, Operand base, std::uint64_t size,
           Access access)
      : warp_(warp),
        bases_(warp.row<std::uint64_t>(base)),
        offset_(instruction.immediate),
        size_(size),
        space_(instruction.space),
        access_(access),
        marking_(access != Access::load && warp.launch->kernel->has_read_only_loads) {}

  std::byte* reach(int lane) {
    const std::uint64_t address = bases_[lane] + offset_;
    if (address - first_ >= starts_ || (address & (size_ - 1)) != 0) [[unlikely]] {
      const Region region = locate(warp_, lane, space_, address, size_, access_);
      allocation_ = region.allocation;
      first_ = region.address;
      starts_ = region.is_private ? 0 : region.size - size_ + 1;
      bytes_ = region.bytes;
      if (marking_ && allocation_ && allocation_->marked_launch != warp_.launch->number) {
        allocation_->begin_marking(warp_.launch->number);
      }
    }
    return bytes_ + (address - first_);
  }

  // Whether the last `reach` ended in global memory.
  bool is_global() const { return allocation_ != nullptr; }
  bool is_marking() const { return marking_; }

  // Records the access to a T that the last `reach` covered, to catch a launch that both writes it
  // and reads it through the read-only cache.
  template <class T>
  void mark(const std::byte* bytes) const {
    if (!marking_ || !allocation_) return;
    using Word = std::make_unsigned_t<T>;
    constexpr Word ones = static_cast<Word>(~Word{0}) / 255;
    const auto own =
        static_cast<Word>(ones * (allocation_->mark + (access_ == Access::read_only_load)));
    auto& marks = *reinterpret_cast<Word*>(allocation_->marks.get() + (bytes - bytes_));
    const Word zero_where_opposed = marks ^ own ^ ones;
    if ((zero_where_opposed - ones) & ~zero_where_opposed & (ones << 7)) {
      fail_read_only_conflict(first_ + (bytes - bytes_));
    }
    marks = own;
  }

 private:
  Warp& warp_;
  const std::uint64_t* bases_;
  std::uint64_t offset_;
  std::uint64_t size_;
  Space space_;
  Access access_;
  bool marking_;
  Allocation* allocation_ = nullptr;
  std::uint64_t first_ = 0;
  std::uint64_t starts_ = 0;  // how many addresses from `first_` on begin an access that fits
  std::byte* bytes_ = nullptr;
};

}  // namespace simulator
