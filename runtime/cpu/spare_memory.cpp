#include "taichi_lite/runtime/cpu/spare_memory.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "taichi_lite/runtime/cpu/control_groups.h"

namespace taichi_lite::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max() / 2;
constexpr std::int64_t kibibyte = 1024;

// The number after `key` at the start of a line, or the file's first word if there is no key.
std::optional<std::int64_t> number_in(const fs::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::int64_t number = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number)
      return number;
  }
  return std::nullopt;
}

void apply_group(const fs::path& group, MemoryLimits& limits) {
  const bool is_version_2 = fs::exists(group / "memory.max");
  const auto limit = number_in(group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit || *limit >= limits.total) return;
  const auto used = number_in(group / (is_version_2 ? "memory.current" : "memory.usage_in_bytes"));
  const auto cached = number_in(group / "memory.stat", is_version_2 ? "file " : "total_cache ");
  limits.total = *limit;
  limits.spare = std::min(limits.spare, *limit - used.value_or(0) + cached.value_or(0));
}

}  // namespace

MemoryLimits memory_limits(const fs::path& root) {
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0) return {unlimited, unlimited};
  const auto total =
      static_cast<std::int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  const auto swap = static_cast<std::int64_t>(machine.freeswap * machine.mem_unit);
  const auto available = number_in(root / "proc/meminfo", "MemAvailable:");
  MemoryLimits limits{total, available ? (*available * kibibyte) + swap : total};
  for (const fs::path& group : control_groups(root, "memory")) apply_group(group, limits);
  return limits;
}

std::int64_t spare_address_space() {
  std::int64_t spare = unlimited;
  for (const auto& [resource, key] :
       {std::pair(RLIMIT_AS, "VmSize:"), std::pair(RLIMIT_DATA, "VmData:")}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || std::cmp_greater_equal(limit.rlim_cur, unlimited))
      continue;
    const std::int64_t used = number_in("/proc/self/status", key).value_or(0) * kibibyte;
    spare = std::min(spare, static_cast<std::int64_t>(limit.rlim_cur) - used);
  }
  return std::max<std::int64_t>(spare, 0);
}

}  // namespace taichi_lite::cpu
