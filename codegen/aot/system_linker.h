// Links object files with the system's own linker.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace taichi_lite::aot {

// Gives the contents of a shared library that needs at most libc and libm. It runs the compiler
// driver that CC names, or else `cc`, and throws a ModuleError with its output if that fails.
std::string link_shared_library(std::span<const std::string_view> objects);

}  // namespace taichi_lite::aot
