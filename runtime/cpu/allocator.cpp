#include "taichi_lite/runtime/cpu/allocator.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <limits>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {
namespace {

constexpr std::int64_t huge_page = std::int64_t{2} << 20;
constexpr std::int64_t smallest_mapping = std::int64_t{64} << 10;
// glibc reuses no block of this size, but maps each anew.
constexpr std::int64_t least_unreused_bytes = std::int64_t{32} << 20;

// Equal offsets into blocks that start alike compete for one cache set, and make loads wait on
// unrelated stores. An odd number of lines spreads successive blocks over every level of cache.
constexpr std::int64_t stagger_step = 145 * cache_line;
constexpr std::int64_t stagger_period = std::int64_t{128} << 10;

std::byte* align_up(void* pointer, std::int64_t alignment) {
  const auto mask = static_cast<std::uintptr_t>(alignment - 1);
  return static_cast<std::byte*>(pointer) + (-reinterpret_cast<std::uintptr_t>(pointer) & mask);
}

using Memory = std::shared_ptr<void>;

class Block final : public Allocation {
 public:
  Block(Memory memory, std::byte* address, std::int64_t bytes)
      : Allocation(address, bytes), memory_(std::move(memory)) {}

 private:
  Memory memory_;
};

std::int64_t memory_and_swap() {
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0) return std::numeric_limits<std::int64_t>::max() / 2;
  return static_cast<std::int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
}

[[noreturn]] void refuse(std::int64_t bytes) {
  const auto gibibytes = [](std::int64_t count) { return static_cast<double>(count) * 0x1p-30; };
  throw Error(ErrorKind::out_of_memory,
              concatenate(std::fixed, std::setprecision(1), "cannot allocate ", bytes, " bytes (",
                          gibibytes(bytes), " GiB); this machine has ",
                          gibibytes(memory_and_swap()), " GiB of memory and swap in all"));
}

std::shared_ptr<Allocation> from_heap(std::int64_t bytes, bool is_zeroed) {
  const auto length = static_cast<std::size_t>(bytes + (2 * Allocator::padding) + cache_line);
  Memory memory(is_zeroed ? std::calloc(length, 1) : std::malloc(length),
                [](void* start) { std::free(start); });
  if (!memory) refuse(bytes);
  std::byte* const address = align_up(memory.get(), cache_line) + Allocator::padding;
  return std::make_shared<Block>(std::move(memory), address, bytes);
}

std::shared_ptr<Allocation> from_mapping(PagePool& pool, std::int64_t bytes, std::int64_t stagger) {
  // A kernel that overcommits would grant this, and kill the process when it is touched.
  if (bytes > memory_and_swap()) refuse(bytes);
  // Untouched pages cost nothing, so the margin can cover a few rows of a grid.
  const std::int64_t margin = std::clamp(bytes / 16, page_bytes, huge_page);
  const bool is_huge = bytes >= huge_page;
  const std::int64_t alignment = is_huge ? huge_page : page_bytes;
  const std::int64_t length = alignment + stagger + bytes + (2 * margin);
  Pages memory = is_huge ? map_pages(length, PageAccess::read_write) : pool.allocate(length);
  std::byte* const aligned = align_up(memory.get() + margin, alignment);
  if (is_huge) {
    const std::int64_t whole = (stagger + bytes) / huge_page * huge_page;
    madvise(aligned, static_cast<std::size_t>(whole), MADV_HUGEPAGE);
  }
  return std::make_shared<Block>(std::move(memory), aligned + stagger, bytes);
}

}  // namespace

std::shared_ptr<Allocation> Allocator::allocate(std::int64_t bytes) {
  if (bytes < 0) {
    throw Error(ErrorKind::argument, concatenate("cannot allocate ", bytes, " bytes"));
  }
  if (bytes < smallest_mapping) return from_heap(bytes, true);
  const std::int64_t number = mapped_blocks_.fetch_add(1, std::memory_order_relaxed);
  return from_mapping(pool_, bytes, number * stagger_step % stagger_period);
}

std::shared_ptr<Allocation> Allocator::allocate_uncleared(std::int64_t bytes) {
  if (bytes < 0 || bytes >= least_unreused_bytes) return allocate(bytes);
  std::shared_ptr<Allocation> block = from_heap(bytes, false);
  // The heap gives its top back to the system now and then, and huge pages return sooner. The
  // advice outlives the block, so around a smaller one it would waste more than it saves.
  std::byte* const first = align_up(block->address(), huge_page);
  const std::int64_t whole = (block->address() + bytes - first) / huge_page * huge_page;
  if (whole >= 3 * huge_page) madvise(first, static_cast<std::size_t>(whole), MADV_HUGEPAGE);
  return block;
}

}  // namespace taichi_lite::cpu
