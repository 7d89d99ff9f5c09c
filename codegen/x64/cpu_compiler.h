// The just-in-time compiler for the CPU.
#pragma once

#include <memory>
#include <string>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"

namespace taichi_lite::codegen::x64 {

// Throws an Error of kind `argument` unless CompileOptions::lanes may have this value.
void check_lanes(int lanes);

std::shared_ptr<Compiler> create_compiler(std::shared_ptr<cpu::CpuDevice> device,
                                          CompileOptions options);

// For tests: compiles and links a kernel as "native" would on a CPU of that model, such as
// "haswell", and runs nothing. Gives the level of instructions that it used.
std::string compile_for_model(const ir::Kernel& traced, Variant variant,
                              const CompileOptions& options, const std::string& model);

}  // namespace taichi_lite::codegen::x64
