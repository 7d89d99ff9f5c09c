// Selections whose condition hardly ever holds.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>

namespace taichi_lite::codegen {

// On scalars the back end makes a jump of it, so that `if_false` need not wait for the condition.
inline llvm::Value* select_seldom(llvm::IRBuilder<>& b, llvm::Value* condition,
                                  llvm::Value* if_true, llvm::Value* if_false) {
  llvm::Value* chosen = b.CreateSelect(condition, if_true, if_false);
  auto* select = llvm::dyn_cast<llvm::SelectInst>(chosen);
  if (select != nullptr && !condition->getType()->isVectorTy()) {
    select->setMetadata(llvm::LLVMContext::MD_prof,
                        llvm::MDBuilder(b.getContext()).createUnlikelyBranchWeights());
  }
  return chosen;
}

}  // namespace taichi_lite::codegen
