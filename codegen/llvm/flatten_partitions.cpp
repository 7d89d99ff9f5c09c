#include "taichi_lite/codegen/llvm/flatten_partitions.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <array>
#include <optional>

namespace taichi_lite::codegen {
namespace {

// Beyond these, running both sides costs more than a wrong guess at every other trip.
constexpr int most_instructions = 16;
constexpr int most_accesses = 6;

// A jump whose two ways meet again after at most one block each.
struct Fork {
  llvm::BranchInst* branch = nullptr;
  std::array<llvm::BasicBlock*, 2> sides{};  // null for a way that leads straight to `join`
  llvm::BasicBlock* join = nullptr;

  // The block from which that way enters `join`.
  [[nodiscard]] llvm::BasicBlock* last(std::size_t way) const {
    return sides[way] != nullptr ? sides[way] : branch->getParent();
  }
};

std::optional<Fork> find_fork(llvm::BasicBlock& block) {
  auto* branch = llvm::dyn_cast<llvm::BranchInst>(block.getTerminator());
  if (branch == nullptr || !branch->isConditional()) return std::nullopt;
  Fork fork{branch};
  std::array<llvm::BasicBlock*, 2> ends{};
  for (unsigned way = 0; way < 2; ++way) {
    llvm::BasicBlock* next = branch->getSuccessor(way);
    const bool is_side = next->hasNPredecessors(1) && next->getSingleSuccessor() != nullptr;
    fork.sides[way] = is_side ? next : nullptr;
    ends[way] = is_side ? next->getSingleSuccessor() : next;
  }
  fork.join = ends[0];
  if (ends[0] != ends[1] || !fork.join->hasNPredecessors(2) || fork.last(0) == fork.last(1))
    return std::nullopt;
  return fork;
}

// Whether it asks if an element that this trip has read is less or greater than something.
bool orders_elements(const llvm::Value* condition, const llvm::Loop& loop) {
  const auto* comparison = llvm::dyn_cast<llvm::CmpInst>(condition);
  return comparison != nullptr && !comparison->isCommutative() &&
         std::ranges::any_of(comparison->operands(), [&](const llvm::Value* operand) {
           return llvm::isa<llvm::LoadInst>(operand) && !loop.isLoopInvariant(operand);
         });
}

// That sets a partition apart from a search for the best element, whose jump is seldom taken.
bool advances_a_position(const Fork& fork) {
  return std::ranges::any_of(fork.join->phis(), [&](const llvm::PHINode& phi) {
    const auto is_step = [&](std::size_t way) {
      const auto* sum =
          llvm::dyn_cast<llvm::AddOperator>(phi.getIncomingValueForBlock(fork.last(way)));
      return sum != nullptr && llvm::isa<llvm::ConstantInt>(sum->getOperand(1)) &&
             sum->getOperand(0) == phi.getIncomingValueForBlock(fork.last(1 - way));
    };
    return is_step(0) || is_step(1);
  });
}

// The slots hold one scalar of up to 8 bytes.
bool can_use_spare_slot(const llvm::Instruction& access) {
  return !access.isAtomic() && !access.isVolatile() &&
         !llvm::getLoadStoreType(&access)->isVectorTy() &&
         llvm::getLoadStoreAlignment(&access) <= 8;
}

bool is_cheap(const Fork& fork) {
  int instructions = 0;
  int accesses = 0;
  for (const llvm::BasicBlock* side : fork.sides) {
    if (side == nullptr) continue;
    for (const llvm::Instruction& instruction : *side) {
      if (instruction.isTerminator()) continue;
      ++instructions;
      if (llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction)) {
        if (!can_use_spare_slot(instruction)) return false;
        ++accesses;
      } else if (!llvm::isSafeToSpeculativelyExecute(&instruction) ||
                 llvm::isa<llvm::CallInst>(instruction) || instruction.isIntDivRem() ||
                 instruction.getOpcode() == llvm::Instruction::FDiv) {
        return false;
      }
    }
  }
  return instructions <= most_instructions && accesses <= most_accesses;
}

void flatten(const Fork& fork) {
  llvm::BasicBlock& entry = fork.branch->getFunction()->getEntryBlock();
  llvm::IRBuilder<> b(&entry, entry.begin());
  // With one slot for both, each trip would wait for the store of the last.
  llvm::Value* spare_source = b.CreateAlloca(b.getInt64Ty());
  llvm::Value* spare_target = b.CreateAlloca(b.getInt64Ty());

  b.SetInsertPoint(fork.branch);
  const auto choose = [&](llvm::Value* if_true, llvm::Value* if_false) {
    // The mark keeps the back end from turning the choice into a jump again.
    auto* choice =
        b.Insert(llvm::SelectInst::Create(fork.branch->getCondition(), if_true, if_false));
    choice->setMetadata(llvm::LLVMContext::MD_unpredictable,
                        llvm::MDBuilder(b.getContext()).createUnpredictable());
    return choice;
  };
  for (std::size_t way = 0; way < 2; ++way) {
    while (fork.sides[way] != nullptr && !fork.sides[way]->front().isTerminator()) {
      llvm::Instruction& instruction = fork.sides[way]->front();
      if (llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction)) {
        llvm::Value* spare = llvm::isa<llvm::LoadInst>(instruction) ? spare_source : spare_target;
        instruction.replaceUsesOfWith(address,
                                      way == 0 ? choose(address, spare) : choose(spare, address));
      }
      instruction.moveBefore(fork.branch->getIterator());
    }
  }
  for (llvm::PHINode& phi : llvm::make_early_inc_range(fork.join->phis())) {
    phi.replaceAllUsesWith(choose(phi.getIncomingValueForBlock(fork.last(0)),
                                  phi.getIncomingValueForBlock(fork.last(1))));
    phi.eraseFromParent();
  }
  // The back end drops the jump, as both of its ways are now the same.
  fork.branch->setCondition(b.getTrue());
}

}  // namespace

void flatten_partitions(llvm::Function& function, const llvm::LoopInfo& loops) {
  for (llvm::BasicBlock& block : function) {
    const llvm::Loop* loop = loops.getLoopFor(&block);
    if (loop == nullptr || !loop->isInnermost()) continue;
    const std::optional<Fork> fork = find_fork(block);
    if (fork && orders_elements(fork->branch->getCondition(), *loop) &&
        advances_a_position(*fork) && is_cheap(*fork))
      flatten(*fork);
  }
}

}  // namespace taichi_lite::codegen
