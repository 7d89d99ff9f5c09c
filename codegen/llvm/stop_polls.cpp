#include "taichi_lite/codegen/llvm/stop_polls.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <vector>

namespace taichi_lite::codegen {
namespace {

// A nest of loops that together repeat no more often than this is soon over.
constexpr double short_nest = 1 << 16;

// The loops over the lanes of a vector, and those in math functions, forbid unrolling.
bool is_known_short(const llvm::Loop& loop) {
  return llvm::findOptionMDForLoop(&loop, "llvm.loop.unroll.disable") != nullptr;
}

// Whether a small innermost loop moves on through memory in every iteration, and has no
// 64-bit count. It then ends with its array, and a poll would slow it by up to a half.
bool sweeps_memory(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  constexpr std::size_t small_body = 48;
  std::size_t size = 0;
  for (const llvm::BasicBlock* block : loop.blocks()) size += block->size();
  const auto* most =
      llvm::dyn_cast<llvm::SCEVConstant>(evolution.getConstantMaxBackedgeTakenCount(&loop));
  if (!loop.isInnermost() || size > small_body || loop.getLoopLatch() == nullptr ||
      (most != nullptr && most->getAPInt().getActiveBits() > 32)) {
    return false;
  }
  const auto moves = [&](llvm::Instruction& instruction) {
    llvm::Value* pointer = llvm::getLoadStorePointerOperand(&instruction);
    const auto* moving = pointer != nullptr
                             ? llvm::dyn_cast<llvm::SCEVAddRecExpr>(evolution.getSCEV(pointer))
                             : nullptr;
    return moving != nullptr && moving->getLoop() == &loop &&
           evolution.isKnownNonZero(moving->getStepRecurrence(evolution));
  };
  return std::ranges::any_of(*loop.getHeader(), moves) ||
         std::ranges::any_of(*loop.getLoopLatch(), moves);
}

// Collects the headers that need a poll, and gives the most repeats between polls otherwise.
double find_long_loops(const llvm::Loop& loop, llvm::ScalarEvolution& evolution,
                       std::vector<llvm::BasicBlock*>& headers) {
  double inner = 1;
  for (const llvm::Loop* nested : loop) {
    inner = std::max(inner, find_long_loops(*nested, evolution, headers));
  }
  const double trips = is_known_short(loop) ? 32 : evolution.getSmallConstantMaxTripCount(&loop);
  if (trips != 0 && trips * inner <= short_nest) return trips * inner;
  if (sweeps_memory(loop, evolution)) return short_nest;
  headers.push_back(loop.getHeader());
  return 1;
}

}  // namespace

void add_stop_polls(llvm::Function& function, const llvm::LoopInfo& loops,
                    llvm::ScalarEvolution& evolution) {
  std::vector<llvm::BasicBlock*> headers;
  for (const llvm::Loop* loop : loops) find_long_loops(*loop, evolution, headers);
  if (headers.empty()) return;

  llvm::LLVMContext& context = function.getContext();
  llvm::BasicBlock* stop = llvm::BasicBlock::Create(context, "stop", &function);
  llvm::IRBuilder<> b(stop);
  // A part of a long function passes the return on with a 0.
  llvm::Type* result = function.getReturnType();
  result->isVoidTy() ? b.CreateRetVoid() : b.CreateRet(llvm::Constant::getNullValue(result));
  const std::uint64_t offset = function.getFnAttributeAsParsedInteger(stop_flag_attribute);
  for (llvm::BasicBlock* header : headers) {
    llvm::BasicBlock* rest = header->splitBasicBlock(header->getFirstNonPHIIt(), "go");
    header->getTerminator()->eraseFromParent();
    b.SetInsertPoint(header);
    llvm::Value* flag = b.CreateLoad(
        b.getInt64Ty(), b.CreateConstGEP1_64(b.getInt8Ty(), function.getArg(0), offset),
        /*isVolatile=*/true);
    b.CreateCondBr(b.CreateIsNull(flag), rest, stop,
                   llvm::MDBuilder(context).createLikelyBranchWeights());
  }
}

}  // namespace taichi_lite::codegen
