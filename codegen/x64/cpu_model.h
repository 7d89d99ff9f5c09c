// Which instructions to use on a given CPU.
#pragma once

#include <array>
#include <set>
#include <string>

namespace taichi_lite::codegen::x64 {

// The instruction sets that kernels are tested with, each a part of the next. No code uses more,
// since LLVM's support for newer extensions has faults that no test here would meet.
inline constexpr std::array levels = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

// A CPU, in LLVM's terms.
struct CpuModel {
  static CpuModel of_host();
  // As a host of that model, such as "haswell", would be found. Throws an Error of kind `argument`.
  static CpuModel named(const std::string& name);

  // One of the level's features that this CPU lacks, or else an empty string.
  [[nodiscard]] std::string lacks(const std::string& level) const;
  [[nodiscard]] std::string highest_level() const;

  std::string name;
  std::set<std::string> features;
};

}  // namespace taichi_lite::codegen::x64
