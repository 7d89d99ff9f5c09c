#include "taichi_lite/codegen/llvm/wide_products.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

namespace taichi_lite::codegen {

void fence_wide_products(llvm::Function& function) {
  for (llvm::Instruction& product : llvm::make_early_inc_range(llvm::instructions(function))) {
    llvm::Type* type = product.getType();
    if (product.getOpcode() != llvm::Instruction::Mul || !type->isVectorTy() ||
        type->getScalarSizeInBits() != 64) {
      continue;
    }
    // The fence takes only floats. It and the casts emit no instruction.
    llvm::IRBuilder<> b(&product);
    llvm::Type* floats = type->getWithNewType(b.getDoubleTy());
    llvm::Value* fenced =
        b.CreateArithmeticFence(b.CreateBitCast(b.Insert(product.clone()), floats), floats);
    product.replaceAllUsesWith(b.CreateBitCast(fenced, type));
    product.eraseFromParent();
  }
}

}  // namespace taichi_lite::codegen
