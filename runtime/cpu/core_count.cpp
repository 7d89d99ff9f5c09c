#include "taichi_lite/runtime/cpu/core_count.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

#include "taichi_lite/runtime/cpu/control_groups.h"

namespace taichi_lite::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int unlimited = std::numeric_limits<int>::max();

// "max" in version 2 and -1 in version 1 mean that there is no quota, and so does a missing file.
int quota_of_group(const fs::path& directory) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream limits(directory / "cpu.max"); limits) {
    limits >> quota >> period;
  } else {
    std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
    std::ifstream(directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return unlimited;
  return static_cast<int>(std::min<std::int64_t>(((quota - 1) / period) + 1, unlimited));
}

int affinity_cores() {
  std::array<cpu_set_t, 8> mask{};  // Linux supports at most 8192 processors
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  return CPU_COUNT_S(sizeof mask, mask.data());
}

}  // namespace

std::optional<int> quota_cores(const fs::path& root) {
  int cores = unlimited;
  for (const fs::path& group : control_groups(root, "cpu")) {
    cores = std::min(cores, quota_of_group(group));
  }
  return cores == unlimited ? std::nullopt : std::optional(cores);
}

int usable_cores(const fs::path& root) {
  return std::max(1, std::min(affinity_cores(), quota_cores(root).value_or(unlimited)));
}

}  // namespace taichi_lite::cpu
