// The user's choices about how kernels are compiled.
#pragma once

#include <cstdint>
#include <string>

namespace taichi_lite {

struct CacheOptions {
  bool enabled = true;
  std::string directory;  // empty for $XDG_CACHE_HOME/taichi_lite, or ~/.cache/taichi_lite
  std::int64_t max_bytes = std::int64_t{128} << 20;
};

struct CompileOptions {
  bool check_bounds = false;
  // SIMD lanes for each parallel loop: 1, 2, 4, 8, 16 or 32, or 0 to choose loop by loop.
  int lanes = 0;
  // The instruction set: "native", or "x86-64", "x86-64-v2", "x86-64-v3" or "x86-64-v4".
  std::string cpu = "native";
  CacheOptions cache;
  // The bytes that each thread of a GPU has for recursive calls, or 0 for 16 KiB.
  std::int64_t cuda_stack_limit = 0;
};

}  // namespace taichi_lite
