#include "taichi_lite/codegen/llvm/back_end.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen {

const llvm::Target& find_target(const llvm::Triple& triple) {
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) throw InternalError(problem);
  return *target;
}

BackEnd::BackEnd(const llvm::Triple& triple, const std::string& processor,
                 const std::string& features) {
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;
  machine_.reset(find_target(triple).createTargetMachine(triple, processor, features, options,
                                                         llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                         llvm::CodeGenOptLevel::Default));
}

BackEnd::~BackEnd() = default;

std::string BackEnd::object_of(llvm::Module& module) {
  if (!object_passes_) {
    expect(!machine_->addPassesToEmitFile(object_passes_.emplace(), stream_, nullptr,
                                          llvm::CodeGenFileType::ObjectFile),
           "the target can write an object");
  }
  bytes_.clear();
  object_passes_->run(module);
  return std::string(bytes_);
}

std::string BackEnd::assembly_of(llvm::Module& module) {
  bytes_.clear();
  expect(!machine_->addPassesToEmitFile(assembly_passes_.emplace(), stream_, nullptr,
                                        llvm::CodeGenFileType::AssemblyFile),
         "the target can write assembly");
  assembly_passes_->run(module);
  // The text is complete once the passes are gone.
  assembly_passes_.reset();
  return std::string(bytes_);
}

}  // namespace taichi_lite::codegen
