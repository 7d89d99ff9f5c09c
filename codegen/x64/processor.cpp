#include "taichi_lite/codegen/x64/processor.h"

#include <llvm-c/Target.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "taichi_lite/codegen/x64/kernel_module.h"

namespace taichi_lite::codegen::x64 {
namespace {

constexpr std::array levels = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
constexpr const char* avx512 = "+avx512f,+avx512bw,+avx512dq,+avx512vl";

void register_back_end() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
}

std::string host_features() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  std::ranges::sort(features);
  std::string list;
  for (const std::string& feature : features) list += (list.empty() ? "" : ",") + feature;
  return list;
}

}  // namespace

Processor::Processor(const std::string& name, std::optional<DiskCache> cache) : name_(name) {
  const bool native = name == "native";
  if (!native && std::ranges::find(levels, name) == levels.end()) {
    throw Error(ErrorKind::argument,
                concatenate("unknown CPU target '", name,
                            "'; expected native, x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"));
  }
  register_back_end();
  machine_ = std::make_unique<Machine>(llvm::sys::getProcessTriple(),
                                       native ? llvm::sys::getHostCPUName().str() : name,
                                       native ? host_features() : "", std::move(cache));
}

void Processor::require_on_host() const {
  if (name_ == "native") return;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    if (feature.second || !machine_->has_features("+" + feature.first().str())) continue;
    throw Error(ErrorKind::device, concatenate("this CPU cannot run ", name_, " code: it lacks ",
                                               feature.first().str()));
  }
}

Target Processor::target(int threads) const {
  Target target{.threads = threads,
                .fused = machine_->has_features("+fma"),
                .converts_f16 = machine_->has_features("+f16c")};
  if (machine_->has_features(avx512)) {
    target.vector_bits = 512;
    target.narrowest_masked_bits = 8;
  } else if (machine_->has_features("+avx2")) {
    target.vector_bits = 256;
    target.narrowest_masked_bits = 32;
  }
  return target;
}

std::string Processor::compile(const ir::Kernel& lowered, Variant variant, Output output,
                               const std::string& symbol) {
  const bool mask_registers = machine_->has_features(avx512);
  return machine_->compile(
      [&](llvm::Module& module) {
        emit_kernel(module, lowered, variant, mask_registers);
        if (!symbol.empty()) module.getFunction(entry_name)->setName(symbol);
      },
      output);
}

}  // namespace taichi_lite::codegen::x64
