// How much more memory this process can take. Linux grants address space freely, and kills a
// process that touches more than there is, so a pool that grows has to ask first.
#pragma once

#include <cstdint>
#include <filesystem>

namespace taichi_lite::cpu {

struct MemoryLimits {
  std::int64_t total = 0;  // bytes of memory and swap, or less if a container says so
  std::int64_t spare = 0;  // of those, what is free or holds only cached files
};

// `root` is the directory that holds `proc` and `sys`.
MemoryLimits memory_limits(const std::filesystem::path& root = "/");

// The address space that `ulimit -v` and `ulimit -d` still allow.
std::int64_t spare_address_space();

}  // namespace taichi_lite::cpu
