// How many threads this process can keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace taichi_lite::cpu {

// The tightest CPU quota on this process's control groups (version 1 or 2) and their ancestors,
// rounded up to whole cores. `root` is the directory that holds `proc` and `sys`.
std::optional<int> quota_cores(const std::filesystem::path& root = "/");

// The cores that both the calling thread's affinity and the quota allow; at least one.
int usable_cores(const std::filesystem::path& root = "/");

}  // namespace taichi_lite::cpu
