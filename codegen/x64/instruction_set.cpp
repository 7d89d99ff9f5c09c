#include "taichi_lite/codegen/x64/instruction_set.h"

#include <llvm-c/Target.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "taichi_lite/codegen/x64/kernel_module.h"

namespace taichi_lite::codegen::x64 {
namespace {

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

std::unique_ptr<Machine> machine_for(const std::string& level, std::optional<DiskCache> cache) {
  register_back_end();
  return std::make_unique<Machine>(llvm::sys::getProcessTriple(), level, "", std::move(cache));
}

}  // namespace

InstructionSet::InstructionSet(const std::string& name, std::optional<DiskCache> cache)
    : level_(name) {
  if (name == "native") {
    *this = InstructionSet(CpuModel::of_host(), std::move(cache));
    return;
  }
  if (std::ranges::find(levels, name) == levels.end()) {
    throw Error(ErrorKind::argument,
                concatenate("unknown CPU target '", name,
                            "'; expected native, x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"));
  }
  machine_ = machine_for(level_, std::move(cache));
}

InstructionSet::InstructionSet(const CpuModel& model, std::optional<DiskCache> cache)
    : level_(model.highest_level()),
      tuning_(model.name),
      machine_(machine_for(level_, std::move(cache))) {}

void InstructionSet::require_on_host() const {
  if (const std::string feature = CpuModel::of_host().lacks(level_); !feature.empty()) {
    throw Error(ErrorKind::device,
                concatenate("this CPU cannot run ", level_, " code: it lacks ", feature));
  }
}

Target InstructionSet::target(int threads) const {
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

std::string InstructionSet::compile(const ir::Kernel& lowered, Variant variant, Output output,
                                    const std::string& symbol) {
  return compile_unit(lowered, whole_kernel(lowered), variant, output, symbol);
}

std::vector<std::string> InstructionSet::compile_objects(const ir::Kernel& lowered, Variant variant,
                                                         int threads) {
  const std::vector<CompileUnit> units = divide_into_units(lowered, threads);
  std::vector<std::future<std::string>> compiles;
  for (const CompileUnit& unit : units) {
    // This thread takes the first unit, and any for which the system has no thread left.
    const std::launch policy =
        compiles.empty() ? std::launch::deferred : std::launch::deferred | std::launch::async;
    compiles.push_back(
        std::async(policy, [&] { return compile_unit(lowered, unit, variant, Output::object); }));
  }
  std::vector<std::string> objects;
  objects.reserve(units.size());
  for (std::future<std::string>& each : compiles) objects.push_back(each.get());
  return objects;
}

std::string InstructionSet::compile_unit(const ir::Kernel& lowered, const CompileUnit& unit,
                                         Variant variant, Output output,
                                         const std::string& symbol) {
  const bool mask_registers = machine_->has_features(avx512);
  return machine_->compile(
      [&](llvm::Module& module) {
        emit_kernel(module, lowered, unit, variant, mask_registers);
        if (!symbol.empty()) module.getFunction(entry_name)->setName(symbol);
        if (tuning_.empty()) return;
        for (llvm::Function& function : module) {
          if (!function.isDeclaration()) function.addFnAttr("tune-cpu", tuning_);
        }
      },
      output);
}

}  // namespace taichi_lite::codegen::x64
