// LLVM's passes from a module to machine code.
#pragma once

#include <llvm/ADT/SmallString.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Support/raw_ostream.h>

#include <memory>
#include <optional>
#include <string>

namespace llvm {
class Target;
class TargetMachine;
class Triple;
}  // namespace llvm

namespace taichi_lite::codegen {

// The target's back end has been registered with LLVM.
const llvm::Target& find_target(const llvm::Triple& triple);

// Setting up the passes takes a tenth of a small kernel's compile, so one of these serves module
// after module. One thread at a time may use it.
class BackEnd {
 public:
  BackEnd(const llvm::Triple& triple, const std::string& processor, const std::string& features);
  BackEnd(const BackEnd&) = delete;
  BackEnd& operator=(const BackEnd&) = delete;
  ~BackEnd();

  llvm::TargetMachine& machine() { return *machine_; }

  std::string object_of(llvm::Module& module);
  std::string assembly_of(llvm::Module& module);

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  std::optional<llvm::legacy::PassManager> object_passes_;
  std::optional<llvm::legacy::PassManager> assembly_passes_;
};

}  // namespace taichi_lite::codegen
