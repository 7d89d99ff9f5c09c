// The just-in-time compiler for the CPU.
#pragma once

#include <memory>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"

namespace taichi_lite::codegen::x64 {

// Throws an Error of kind `argument` unless CompileOptions::lanes may have this value.
void check_lanes(int lanes);

std::shared_ptr<Compiler> create_compiler(std::shared_ptr<cpu::CpuDevice> device,
                                          CompileOptions options);

}  // namespace taichi_lite::codegen::x64
