#include "taichi_lite/codegen/llvm/ptx_rewrites.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace taichi_lite::codegen {
namespace {

constexpr unsigned global_space = 1;

// A later step may find that the left side of a difference is zero, or that a factor or a divisor
// is negative.
bool may_become_negation(llvm::Value* value, llvm::SmallPtrSetImpl<llvm::Value*>& seen) {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (instruction == nullptr || !value->getType()->isIntegerTy() || !seen.insert(value).second)
    return false;
  switch (instruction->getOpcode()) {
    case llvm::Instruction::Sub:
    case llvm::Instruction::Mul:
    case llvm::Instruction::SDiv: return true;
    case llvm::Instruction::Add:
    case llvm::Instruction::Freeze:
    case llvm::Instruction::PHI:
    case llvm::Instruction::Select:
    case llvm::Instruction::SExt:
    case llvm::Instruction::Trunc:
    case llvm::Instruction::ZExt:
      return llvm::any_of(instruction->operands(),
                          [&](llvm::Value* operand) { return may_become_negation(operand, seen); });
    default: return false;
  }
}

}  // namespace

void hide_negated_extremes(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction);
    if (extreme == nullptr || extreme->getType()->getScalarSizeInBits() > 32) continue;
    for (llvm::Use& operand : extreme->args()) {
      llvm::SmallPtrSet<llvm::Value*, 8> seen;
      if (!may_become_negation(operand, seen)) continue;
      llvm::IRBuilder<> b(extreme);
      // Every grid has one row of blocks, which the assembler cannot know.
      llvm::Value* one = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_y, {});
      operand.set(b.CreateMul(operand, b.CreateTrunc(one, extreme->getType())));
    }
  }
}

void use_reduction_instructions(llvm::Function& function) {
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
