// Which of the instruction sets in a module to run.
#pragma once

#include <span>
#include <string>

namespace taichi_lite::aot {

// The x86-64 level that this processor and its operating system support, from 1 to 4.
int host_cpu_level();

// Each takes the last of `targets` that can run, and throws a ModuleError if none can.
// `limit` is as LoadOptions::cpu.
std::string choose_cpu_target(std::span<const std::string> targets, const std::string& limit,
                              int host_level);
std::string choose_gpu_target(std::span<const std::string> targets, int compute_capability);

// "a, b, c", or "none".
std::string list_names(std::span<const std::string> names);

}  // namespace taichi_lite::aot
