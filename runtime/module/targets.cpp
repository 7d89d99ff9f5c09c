#include "taichi_lite/runtime/module/targets.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <ranges>
#include <string_view>

#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

constexpr std::array<std::string_view, 4> levels = {"x86-64", "x86-64-v2", "x86-64-v3",
                                                    "x86-64-v4"};
constexpr int unknown = std::numeric_limits<int>::max();

int level_of(const std::string& target) {
  const auto* found = std::ranges::find(levels, target);
  return found == levels.end() ? unknown : 1 + static_cast<int>(found - levels.begin());
}

int capability_of(const std::string& target) {
  if (!target.starts_with("sm_")) return unknown;
  int capability = unknown;
  const char* const end = target.data() + target.size();
  return std::from_chars(target.data() + 3, end, capability).ptr == end ? capability : unknown;
}

std::string choose(std::span<const std::string> targets, int (*needs)(const std::string&), int has,
                   const std::string& device) {
  for (const std::string& target : std::views::reverse(targets)) {
    if (needs(target) <= has) return target;
  }
  throw ModuleError(concatenate("the module does not support this ", device, ": its code is for ",
                                list_names(targets)));
}

}  // namespace

int host_cpu_level() {
  // These read CPUID, and count AVX only if the operating system saves its registers.
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
        __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
        __builtin_cpu_supports("popcnt"))) {
    return 1;
  }
  if (!(__builtin_cpu_supports("avx") && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("f16c") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("lzcnt") && __builtin_cpu_supports("movbe"))) {
    return 2;
  }
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))) {
    return 3;
  }
  return 4;
}

std::string choose_cpu_target(std::span<const std::string> targets, const std::string& limit,
                              int host_level) {
  if (limit != "native" && level_of(limit) == unknown) {
    throw Error(ErrorKind::argument,
                concatenate("unknown CPU target '", limit,
                            "'; expected native, x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"));
  }
  const int level = std::min(host_level, level_of(limit));
  return choose(targets, level_of, level,
                concatenate("CPU (", levels.at(static_cast<std::size_t>(level - 1)), ")"));
}

std::string choose_gpu_target(std::span<const std::string> targets, int compute_capability) {
  return choose(targets, capability_of, compute_capability,
                concatenate("GPU (sm_", compute_capability, ")"));
}

std::string list_names(std::span<const std::string> names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "none" : list;
}

}  // namespace taichi_lite::aot
