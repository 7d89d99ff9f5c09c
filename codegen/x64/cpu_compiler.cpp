#include "taichi_lite/codegen/x64/cpu_compiler.h"

#include <bit>
#include <utility>

#include "taichi_lite/codegen/x64/instruction_set.h"
#include "taichi_lite/codegen/x64/kernel_module.h"
#include "taichi_lite/codegen/x64/linker.h"
#include "taichi_lite/passes/pipeline.h"

namespace taichi_lite::codegen::x64 {
namespace {

constexpr int most_lanes = 32;

class CpuCompiler : public Compiler {
 public:
  CpuCompiler(std::shared_ptr<cpu::CpuDevice> device, CompileOptions options)
      : device_(std::move(device)),
        options_(std::move(options)),
        instruction_set_(options_.cpu, DiskCache::open(options_.cache)),
        target_(instruction_set_.target(device_->thread_count())) {}

  [[nodiscard]] std::vector<passes::Pass> pipeline(const ir::Kernel& traced,
                                                   Variant variant) const override {
    return passes::pipeline(traced, variant, options_, target_);
  }

  std::unique_ptr<Executable> compile(const ir::Kernel& traced, Variant variant) override {
    if (options_.cpu != "native") instruction_set_.require_on_host();
    ir::Kernel lowered = lower(traced, variant);
    const CompileTimes::Timer timer(times(), traced.signature.name, "code generation");
    auto [entry, code] = linker_.load(
        instruction_set_.compile_objects(lowered, variant, device_->thread_count()), entry_name);
    return device_->load(std::move(lowered.signature), reinterpret_cast<cpu::KernelFunction>(entry),
                         std::move(code));
  }

 private:
  std::string list_code(const ir::Kernel& lowered, Variant variant, bool as_assembly) override {
    return instruction_set_.compile(lowered, variant,
                                    as_assembly ? Output::assembly : Output::llvm_ir);
  }

  std::shared_ptr<cpu::CpuDevice> device_;
  CompileOptions options_;
  InstructionSet instruction_set_;
  Target target_;
  Linker linker_;
};

}  // namespace

void check_lanes(int lanes) {
  if (lanes < 0 || lanes > most_lanes ||
      (lanes != 0 && !std::has_single_bit(static_cast<unsigned>(lanes)))) {
    throw Error(ErrorKind::argument,
                concatenate("the number of lanes must be 0, 1, 2, 4, 8, 16 or 32, not ", lanes));
  }
}

std::shared_ptr<Compiler> create_compiler(std::shared_ptr<cpu::CpuDevice> device,
                                          CompileOptions options) {
  check_lanes(options.lanes);
  return std::make_shared<CpuCompiler>(std::move(device), std::move(options));
}

std::string compile_for_model(const ir::Kernel& traced, Variant variant,
                              const CompileOptions& options, const std::string& model) {
  const CpuModel cpu = CpuModel::named(model);
  InstructionSet instruction_set(cpu);
  const ir::Kernel lowered = passes::lower(traced, variant, options, instruction_set.target(0));
  Linker().load(instruction_set.compile_objects(lowered, variant, 1), entry_name);
  return cpu.highest_level();
}

}  // namespace taichi_lite::codegen::x64
