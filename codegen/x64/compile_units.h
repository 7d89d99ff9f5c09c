// Shares out a kernel's functions, so that several threads can compile them at once.
#pragma once

#include <cstddef>
#include <vector>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::codegen::x64 {

// The functions of one LLVM module.
struct CompileUnit {
  std::vector<std::size_t> tasks;  // by their numbers in the kernel, ascending
  bool has_entry = false;
};

CompileUnit whole_kernel(const ir::Kernel& lowered);

// At most one unit for each thread, all of about the same size. The last has the entry.
std::vector<CompileUnit> divide_into_units(const ir::Kernel& lowered, int threads);

}  // namespace taichi_lite::codegen::x64
