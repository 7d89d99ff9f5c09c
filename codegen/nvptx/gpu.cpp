#include "taichi_lite/codegen/nvptx/gpu.h"

#include <llvm-c/Target.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "taichi_lite/codegen/nvptx/assembler_faults.h"
#include "taichi_lite/codegen/nvptx/kernel_module.h"

namespace taichi_lite::codegen::nvptx {
namespace {

struct Generation {
  int compute_capability;
  int ptx_version;  // the lowest that has it, so that the oldest drivers do
};

constexpr std::array<Generation, 5> newest_first = {
    {{90, 78}, {89, 78}, {86, 71}, {80, 70}, {75, 63}}};

void register_back_end() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

}  // namespace

Gpu::Gpu(int compute_capability, std::optional<DiskCache> cache) {
  const auto* generation = std::ranges::find_if(newest_first, [&](const Generation& known) {
    return known.compute_capability <= compute_capability;
  });
  if (generation == newest_first.end()) {
    throw Error(ErrorKind::argument,
                concatenate("sm_", compute_capability, " is not supported; the oldest is sm_75"));
  }
  target_ = {.is_gpu = true,
             .fused = true,
             .converts_f16 = true,
             .computes_f16 = true,
             .computes_bf16 = generation->compute_capability >= 80};
  register_back_end();
  machine_ = std::make_unique<Machine>(
      "nvptx64-nvidia-cuda", concatenate("sm_", generation->compute_capability),
      concatenate("+ptx", generation->ptx_version), std::move(cache));
}

cuda::Program Gpu::compile(const ir::Kernel& lowered, Variant variant) {
  return {list(lowered, variant, Output::assembly), describe_tasks(lowered)};
}

std::string Gpu::list(const ir::Kernel& lowered, Variant variant, Output output) {
  const std::string code = machine_->compile(
      [&](llvm::Module& module) { emit_kernel(module, lowered, variant); }, output);
  return output == Output::assembly ? avoid_assembler_faults(code) : code;
}

}  // namespace taichi_lite::codegen::nvptx
