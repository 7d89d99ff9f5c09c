#include "taichi_lite/codegen/llvm/x86_fences.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/MC/MCSubtargetInfo.h>

namespace taichi_lite::codegen {
namespace {

// The fence takes only floats. It and the casts emit no instruction.
llvm::Value* fence(llvm::IRBuilder<>& b, llvm::Value* value) {
  llvm::Type* type = value->getType();
  llvm::Type* floats =
      type->getWithNewType(type->getScalarSizeInBits() == 64 ? b.getDoubleTy() : b.getFloatTy());
  return b.CreateBitCast(b.CreateArithmeticFence(b.CreateBitCast(value, floats), floats), type);
}

// Where 64-bit lanes hold 16-bit factors, LLVM 22 computes `i16(a * b >> n)` from the high half of
// a 16-bit product, which loses the sign for n over 16. A division by 2 expands into that form too.
void fence_product(llvm::Instruction& product) {
  llvm::IRBuilder<> b(&product);
  product.replaceAllUsesWith(fence(b, b.Insert(product.clone())));
  product.eraseFromParent();
}

// Where lanes have no unsigned maximum, and LLVM 22 can tell that a >= b, it computes their
// unsigned distance as the signed `abs(a - b)`. Every way to write a distance has a subtraction.
void fence_difference(llvm::Instruction& difference) {
  llvm::IRBuilder<> b(&difference);
  llvm::Use& operand =
      difference.getOperandUse(llvm::isa<llvm::Constant>(difference.getOperand(0)) ? 1 : 0);
  operand.set(fence(b, operand.get()));
}

}  // namespace

void add_x86_fences(llvm::Function& function, const llvm::MCSubtargetInfo& processor) {
  const bool has_maximum_32 = processor.checkFeatures("+sse4.1");
  const bool has_maximum_64 = processor.checkFeatures("+avx512f");
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!instruction.getType()->isVectorTy()) continue;
    const unsigned bits = instruction.getType()->getScalarSizeInBits();
    const bool lacks_maximum = (bits == 32 && !has_maximum_32) || (bits == 64 && !has_maximum_64);
    if (instruction.getOpcode() == llvm::Instruction::Mul && bits == 64) {
      fence_product(instruction);
    } else if (instruction.getOpcode() == llvm::Instruction::Sub && lacks_maximum) {
      fence_difference(instruction);
    }
  }
}

}  // namespace taichi_lite::codegen
