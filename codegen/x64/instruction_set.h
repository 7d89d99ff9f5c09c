// An x86-64 instruction set, and the code that kernels compile to for it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "taichi_lite/codegen/llvm/machine.h"
#include "taichi_lite/codegen/x64/compile_units.h"
#include "taichi_lite/codegen/x64/cpu_model.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::codegen::x64 {

class InstructionSet {
 public:
  // Takes the names that CompileOptions::cpu does.
  explicit InstructionSet(const std::string& name, std::optional<DiskCache> cache = {});
  // What "native" means on such a CPU: its highest level, with instructions chosen and ordered
  // for its timings.
  explicit InstructionSet(const CpuModel& model, std::optional<DiskCache> cache = {});

  // Throws an Error of kind `device` if this machine lacks some of its instructions.
  void require_on_host() const;
  [[nodiscard]] Target target(int threads) const;
  // A `symbol` replaces the entry function's usual name.
  std::string compile(const ir::Kernel& lowered, Variant variant, Output output,
                      const std::string& symbol = {});
  // The kernel as several objects, which up to this many threads compile at once. The last has the
  // entry, and calls the others.
  std::vector<std::string> compile_objects(const ir::Kernel& lowered, Variant variant, int threads);

 private:
  std::string compile_unit(const ir::Kernel& lowered, const CompileUnit& unit, Variant variant,
                           Output output, const std::string& symbol = {});

  std::string level_;
  std::string tuning_;  // a model's name, or empty
  std::unique_ptr<Machine> machine_;
};

}  // namespace taichi_lite::codegen::x64
