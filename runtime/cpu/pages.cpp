#include "taichi_lite/runtime/cpu/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <ranges>
#include <system_error>
#include <tuple>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cpu {
namespace {

constexpr int most_blocks = 64;  // the bits of a word

int protection_of(PageAccess access) {
  if (access == PageAccess::none) return PROT_NONE;
  return PROT_READ | (access == PageAccess::read_write ? PROT_WRITE : PROT_EXEC);
}

[[noreturn]] void refuse(std::int64_t bytes) {
  const int cause = errno;
  throw Error(ErrorKind::out_of_memory,
              concatenate("cannot allocate ", bytes, " bytes: ",
                          cause == ENOMEM ? "the process has run out of memory, of address space "
                                            "(ulimit -v) or of memory maps (vm.max_map_count)"
                                          : std::generic_category().message(cause)));
}

// Four sizes in each doubling waste little address space, and let similar blocks share a slab.
std::int64_t size_class(std::int64_t bytes) {
  const auto step = std::max(
      page_bytes, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 4));
  return std::max(page_bytes, (bytes + step - 1) / step * step);
}

Pages map_anonymous(std::int64_t bytes, PageAccess access, int flags) {
  const auto length = static_cast<std::size_t>(bytes);
  void* const start =
      mmap(nullptr, length, protection_of(access), MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) refuse(bytes);
  return {static_cast<std::byte*>(start), [length](std::byte* pages) { munmap(pages, length); }};
}

}  // namespace

Pages map_pages(std::int64_t bytes, PageAccess access) {
  // Pages that were once writable would count as reserved, and so never rejoin their neighbours.
  return map_anonymous(bytes, access, access == PageAccess::read_write ? 0 : MAP_NORESERVE);
}

Pages reserve_pages(std::int64_t bytes) {
  return map_anonymous(bytes, PageAccess::read_write, MAP_NORESERVE);
}

void discard_pages(std::byte* start, std::int64_t bytes) {
  const auto to_boundary =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(start) % page_bytes);
  const std::int64_t head = std::min(bytes, to_boundary);
  std::int64_t whole = (bytes - head) / page_bytes * page_bytes;
  // The system keeps the pages of a process that has called mlockall.
  if (madvise(start + head, static_cast<std::size_t>(whole), MADV_DONTNEED) != 0) whole = 0;
  std::memset(start, 0, static_cast<std::size_t>(head));
  std::memset(start + head + whole, 0, static_cast<std::size_t>(bytes - head - whole));
}

void set_access(std::byte* start, std::int64_t bytes, PageAccess access) {
  if (mprotect(start, static_cast<std::size_t>(bytes), protection_of(access)) != 0) refuse(bytes);
}

// One map, cut into blocks of one size.
class PagePool::Slab {
 public:
  Slab(std::int64_t block_bytes, int blocks, PageAccess access)
      : pages_(map_pages(block_bytes * blocks, access)),
        block_bytes_(block_bytes),
        access_(access),
        free_(~std::uint64_t{0} >> (most_blocks - blocks)) {
    // A huge page would commit many blocks for the sake of one.
    if (blocks > 1) {
      madvise(pages_.get(), static_cast<std::size_t>(block_bytes * blocks), MADV_NOHUGEPAGE);
    }
  }

  [[nodiscard]] bool is_full() const { return free_ == 0; }

  // One thread at a time takes blocks, and any thread gives them back.
  static Pages take_block(const std::shared_ptr<Slab>& slab) {
    const int number = std::countr_zero(slab->free_.load());
    const std::uint64_t bit = std::uint64_t{1} << number;
    slab->free_ &= ~bit;
    return {slab->pages_.get() + (number * slab->block_bytes_), [slab, bit](std::byte* block) {
              slab->clear(block);
              slab->free_ |= bit;
            }};
  }

 private:
  void clear(std::byte* block) const {
    const auto length = static_cast<std::size_t>(block_bytes_);
    // The system keeps the pages of a process that has called mlockall.
    if (madvise(block, length, MADV_DONTNEED) != 0 && access_ == PageAccess::read_write) {
      std::memset(block, 0, length);
    }
  }

  Pages pages_;
  std::int64_t block_bytes_;
  PageAccess access_;
  std::atomic<std::uint64_t> free_;  // a bit for each block
};

PagePool::PagePool(PageAccess access) : access_(access) {}

PagePool::~PagePool() { abandon_inherited_slabs(); }

void PagePool::abandon_inherited_slabs() {
  if (generation_ == fork_generation()) return;
  // One of the parent's threads may have been changing the table. Each slab goes with its blocks.
  std::ignore = slabs_.release();
  generation_ = fork_generation();
}

Pages PagePool::allocate(std::int64_t bytes) {
  const std::int64_t block_bytes = size_class(bytes);
  const std::scoped_lock lock(mutex_);
  abandon_inherited_slabs();
  if (!slabs_) slabs_ = std::make_unique<SlabsBySize>();
  std::vector<std::weak_ptr<Slab>>& slabs = (*slabs_)[block_bytes];
  for (const std::weak_ptr<Slab>& each : std::views::reverse(slabs)) {
    const std::shared_ptr<Slab> slab = each.lock();
    if (slab && !slab->is_full()) return Slab::take_block(slab);
  }
  std::erase_if(slabs, [](const std::weak_ptr<Slab>& slab) { return slab.expired(); });
  // Slabs double in size, so that a few blocks take little address space.
  const int blocks = 1 << std::min<std::size_t>(slabs.size(), std::countr_zero(1U * most_blocks));
  const auto slab = std::make_shared<Slab>(block_bytes, blocks, access_);
  slabs.push_back(slab);
  return Slab::take_block(slab);
}

}  // namespace taichi_lite::cpu
