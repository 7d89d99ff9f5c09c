// Keeps compiled code in memory where there is no disk cache. A library that makes a new object for
// each call traces the same kernels again and again, and LLVM then sees each only once.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "taichi_lite/codegen/disk_cache.h"

namespace taichi_lite::codegen {

// It forgets the oldest entries first. Any thread may use it.
class RecentCode {
 public:
  explicit RecentCode(std::size_t most_bytes = std::size_t{16} << 20) : most_bytes_(most_bytes) {}

  [[nodiscard]] std::optional<std::string> find(const DiskCache::Key& key) const;
  void store(const DiskCache::Key& key, const std::string& contents);

 private:
  using Entries = std::map<DiskCache::Key, std::string>;

  std::size_t most_bytes_;
  mutable std::mutex mutex_;  // guards what follows
  Entries entries_;
  std::deque<Entries::iterator> by_age_;
  std::size_t bytes_ = 0;
};

}  // namespace taichi_lite::codegen
