#include "taichi_lite/codegen/llvm/signed_zeros.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

namespace taichi_lite::codegen {
namespace {

bool is_nonzero(llvm::Value* value) {
  return llvm::PatternMatch::match(value, llvm::PatternMatch::m_NonZeroFP());
}

bool may_lose_sign(llvm::SelectInst& select) {
  llvm::Value* left = nullptr;
  llvm::Value* right = nullptr;
  const auto flavor = llvm::matchSelectPattern(&select, left, right).Flavor;
  return (flavor == llvm::SPF_FMINNUM || flavor == llvm::SPF_FMAXNUM) && !is_nonzero(left) &&
         !is_nonzero(right);
}

}  // namespace

void preserve_signed_zeros(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* select = llvm::dyn_cast<llvm::SelectInst>(&instruction);
    if (select == nullptr || !may_lose_sign(*select)) continue;
    llvm::IRBuilder<> b(select);
    llvm::Type* type = select->getType();
    llvm::Type* raw = type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits()));
    llvm::Value* chosen =
        b.CreateSelect(select->getCondition(), b.CreateBitCast(select->getTrueValue(), raw),
                       b.CreateBitCast(select->getFalseValue(), raw));
    select->replaceAllUsesWith(b.CreateBitCast(chosen, type));
    select->eraseFromParent();
  }
}

}  // namespace taichi_lite::codegen
