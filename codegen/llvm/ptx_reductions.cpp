#include "taichi_lite/codegen/llvm/ptx_reductions.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

namespace taichi_lite::codegen {

void use_reduction_instructions(llvm::Function& function) {
  constexpr unsigned global_space = 1;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
    if (atomic == nullptr || !atomic->use_empty() ||
        atomic->getPointerAddressSpace() != global_space ||
        atomic->getOperation() != llvm::AtomicRMWInst::FAdd)
      continue;
    llvm::Type* type = atomic->getType();
    // Not every GPU has it for bf16, which LLVM knows.
    if (type->isBFloatTy()) continue;
    const char* text = "red.global.add.f32 [$0], $1;";
    const char* constraints = "l,f,~{memory}";
    if (type->isDoubleTy()) {
      text = "red.global.add.f64 [$0], $1;";
      constraints = "l,d,~{memory}";
    } else if (type->isHalfTy()) {
      text = "red.global.add.noftz.f16 [$0], $1;";
      constraints = "l,h,~{memory}";
    }
    llvm::IRBuilder<> b(atomic);
    llvm::Value* address = atomic->getPointerOperand();
    auto* signature = llvm::FunctionType::get(b.getVoidTy(), {address->getType(), type}, false);
    b.CreateCall(llvm::InlineAsm::get(signature, text, constraints, /*hasSideEffects=*/true),
                 {address, atomic->getValOperand()});
    atomic->eraseFromParent();
  }
}

}  // namespace taichi_lite::codegen
