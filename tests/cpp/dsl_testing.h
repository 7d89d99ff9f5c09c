// What the tests of the C++ kernel language share.
#pragma once

#include <cstdlib>
#include <string_view>

#include "taichi_lite/codegen/dsl.h"
#include "testing.h"

namespace ti = taichi_lite::dsl;

// The backend in TI_ARCH.
inline ti::Arch tested_arch() {
  const char* const name = std::getenv("TI_ARCH");
  return name != nullptr && std::string_view(name) == "cuda" ? ti::Arch::cuda : ti::Arch::x64;
}

// Traces the function, and compiles it for a device of its own.
template <typename Body>
auto compiled(Body body, const ti::KernelOptions& options = {}) {
  return ti::Jit(tested_arch()).compile(ti::Kernel("tested", body, options));
}
