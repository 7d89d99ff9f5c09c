#include "taichi_lite/codegen/llvm/long_functions.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/LoopIterator.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include <mutex>
#include <vector>

namespace taichi_lite::codegen {
namespace {

// Nothing is folded or reordered across a cut, so blocks of a usual length stay whole.
constexpr std::size_t longest_whole_block = 1500;
constexpr std::size_t piece_length = 400;
constexpr std::size_t piece_length_in_part = 250;
constexpr std::size_t longest_gather = 250;
constexpr std::size_t longest_vectorized_loop = 1200;
constexpr double most_invariant_paths = 20'000;

void set_option(const char* name, const char* value) {
  if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name)) {
    option->addOccurrence(0, name, value);
  }
}

// The paths through the instructions of a loop that depend on nothing that it carries.
double count_invariant_paths(llvm::Loop& loop, const llvm::LoopInfo& loops) {
  llvm::DenseMap<const llvm::Value*, double> paths;
  double total = 0;
  llvm::LoopBlocksRPO blocks(&loop);
  blocks.perform(&loops);
  for (const llvm::BasicBlock* block : blocks) {
    for (const llvm::Instruction& instruction : *block) {
      if (instruction.isTerminator()) continue;
      double own = 1;
      const bool is_invariant = llvm::all_of(instruction.operands(), [&](const llvm::Value* used) {
        own += paths.lookup(used);
        return loop.isLoopInvariant(used) || paths.contains(used);
      });
      if (!is_invariant) continue;
      paths[&instruction] = own;
      total += own;
    }
  }
  return total;
}

}  // namespace

void tune_back_end() {
  static std::once_flag once;
  std::call_once(once, [] {
    // In a function with fewer blocks than this, CodeGenPrepare starts over after each change.
    set_option("cgpp-huge-func", "0");
    // The scheduler links each memory access to up to this many others.
    set_option("dag-maps-huge-region", "100");
    // A second scheduling takes a twentieth of the time, and x64 processors reorder by themselves.
    set_option("disable-post-ra", "true");
    // This pass makes jumps of the minima in a loop, which data such as a table of scores
    // mispredicts.
    set_option("x86-cmov-converter", "false");
  });
}

void keep_long_loops_scalar(const llvm::LoopInfo& loops) {
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (!loop->isInnermost()) continue;
    std::size_t length = 0;
    for (const llvm::BasicBlock* block : loop->blocks()) length += block->size();
    if (length > longest_vectorized_loop)
      llvm::addStringMetadataToLoop(loop, "llvm.loop.isvectorized", 1);
  }
}

void keep_tangled_loops_scalar(const llvm::LoopInfo& loops) {
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (loop->isInnermost() && count_invariant_paths(*loop, loops) > most_invariant_paths)
      llvm::addStringMetadataToLoop(loop, "llvm.loop.isvectorized", 1);
  }
}

std::vector<llvm::BasicBlock*> cut_blocks(llvm::Function& function, std::size_t longest_whole,
                                          std::size_t length) {
  std::vector<llvm::Instruction*> cuts;
  for (llvm::BasicBlock& block : function) {
    if (block.size() <= longest_whole) continue;
    std::size_t count = 0;
    bool is_in_gather = false;
    for (llvm::Instruction& instruction : llvm::make_range(block.getFirstNonPHIIt(), block.end())) {
      // Stack slots have to stay in the entry block.
      if (llvm::isa<llvm::AllocaInst>(instruction)) continue;
      // After a cut, each further scalar would go into the vector by a masked broadcast.
      if (++count >= length + (is_in_gather ? longest_gather : 0)) {
        cuts.push_back(&instruction);
        count = 0;
      }
      if (llvm::isa<llvm::InsertElementInst>(instruction)) {
        is_in_gather =
            instruction.hasOneUse() && llvm::isa<llvm::InsertElementInst>(instruction.user_back());
      }
    }
  }
  std::vector<llvm::BasicBlock*> added;
  // Each cut moves what follows it, so the last goes first.
  for (llvm::Instruction* cut : llvm::reverse(cuts))
    added.push_back(cut->getParent()->splitBasicBlock(cut));
  return added;
}

// The back end joins no block whose address has been taken to the one before it.
void split_long_blocks(llvm::Function& function) {
  const bool is_part = function.hasFnAttribute(part_attribute);
  const std::size_t length = is_part ? piece_length_in_part : piece_length;
  for (llvm::BasicBlock* block :
       cut_blocks(function, is_part ? length : longest_whole_block, length))
    llvm::BlockAddress::get(block);
}

}  // namespace taichi_lite::codegen
