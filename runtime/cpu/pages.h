// Memory that comes straight from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "taichi_lite/runtime/cpu/waiting.h"

namespace taichi_lite::cpu {

inline constexpr std::int64_t page_bytes = 4096;

// Zeroed pages, each committed when first touched. They go back with their last owner.
using Pages = std::shared_ptr<std::byte>;

enum class PageAccess : std::uint8_t { none, read_write, read_execute };

// These three throw an Error of kind `out_of_memory`.
Pages map_pages(std::int64_t bytes, PageAccess access);
// Writable pages of which only some will be touched, so they may exceed the machine's memory.
Pages reserve_pages(std::int64_t bytes);
void set_access(std::byte* start, std::int64_t bytes, PageAccess access);

// Sets writable memory to zero, and gives the whole pages within it back to the system.
void discard_pages(std::byte* start, std::int64_t bytes);

// Linux allows a process some 65,000 memory maps, and blocks that are mapped one by one take a map
// each once their neighbours are freed. A pool serves up to 64 blocks from one map.
// Any thread may use it, and its blocks may outlive it.
class PagePool {
 public:
  explicit PagePool(PageAccess access);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  // Whoever changes the block's access changes it back, so that the map is whole again.
  Pages allocate(std::int64_t bytes);

 private:
  class Slab;
  using SlabsBySize = std::map<std::int64_t, std::vector<std::weak_ptr<Slab>>>;

  void abandon_inherited_slabs();

  PageAccess access_;
  ForkSafeMutex mutex_;  // guards what follows
  std::uint32_t generation_ = 0;
  std::unique_ptr<SlabsBySize> slabs_;
};

}  // namespace taichi_lite::cpu
