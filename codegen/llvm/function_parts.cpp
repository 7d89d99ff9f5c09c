#include "taichi_lite/codegen/llvm/function_parts.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <algorithm>
#include <vector>

#include "taichi_lite/codegen/llvm/long_functions.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen {
namespace {

using llvm::BasicBlock;
using Blocks = std::vector<BasicBlock*>;

// Lengths count instructions, and a block as this many more.
constexpr std::size_t block_length = 8;
// Nothing is hoisted out of a part or shared between two, so a function or a loop up to this long
// stays whole.
constexpr std::size_t longest_whole = 12000;
constexpr std::size_t part_length = 1200;
constexpr std::size_t shortest_part = 100;
constexpr llvm::Align frame_alignment = llvm::Align::Constant<64>();

std::size_t length_of(const BasicBlock& block) { return block.size() + block_length; }

template <typename Range>
std::size_t total_length(const Range& blocks) {
  std::size_t length = 0;
  for (const BasicBlock* block : blocks) length += length_of(*block);
  return length;
}

// Divides the blocks into groups that control enters only at their first block.
class BlockGrouper {
 public:
  explicit BlockGrouper(llvm::Function& function)
      : function_(function), dominators_(function), loops_(dominators_) {}

  std::vector<Blocks> run() {
    std::vector<Blocks> groups;
    for (BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&function_)) {
      if (block->isEntryBlock() || first_of_.contains(block)) continue;
      Blocks group = grow_from(block);
      if (total_length(group) >= shortest_part) groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  Blocks grow_from(BasicBlock* first) {
    Blocks group = {first};
    first_of_[first] = first;
    std::size_t length = length_of(*first);
    for (std::size_t visited = 0; visited < group.size(); ++visited) {
      for (BasicBlock* next : llvm::successors(group[visited])) {
        for (BasicBlock* block : joining_with(next, first, length < part_length)) {
          group.push_back(block);
          first_of_[block] = first;
          length += length_of(*block);
        }
      }
    }
    return group;
  }

  // A loop joins whole or not at all. It joins even a full group, since no group could start with
  // it: the phi nodes of a group's first block stay outside.
  Blocks joining_with(BasicBlock* next, const BasicBlock* first, bool has_room) {
    if (first_of_.contains(next)) return {};
    const llvm::Loop* loop = loops_.isLoopHeader(next) ? loops_.getLoopFor(next) : nullptr;
    if (loop == nullptr && !has_room) return {};
    const bool is_enclosed = llvm::all_of(llvm::predecessors(next), [&](BasicBlock* from) {
      return first_of_.lookup(from) == first || (loop != nullptr && loop->contains(from));
    });
    if (!is_enclosed) return {};
    if (loop == nullptr) return {next};
    return total_length(loop->blocks()) <= longest_whole ? loop->getBlocks().vec() : Blocks{};
  }

  llvm::Function& function_;
  llvm::DominatorTree dominators_;
  llvm::LoopInfo loops_;
  llvm::DenseMap<const BasicBlock*, const BasicBlock*> first_of_;
};

// The memory through which the function and its parts pass values. It also holds their stack slots.
class Frame {
 public:
  explicit Frame(llvm::Function& function) : function_(function) {
    BasicBlock& entry = function.getEntryBlock();
    llvm::IRBuilder<> b(&entry, entry.begin());
    memory_ = b.CreateAlloca(b.getInt8Ty());
    memory_->setAlignment(frame_alignment);
  }

  [[nodiscard]] llvm::Value* memory() const { return memory_; }

  // Makes each use of another function's value a load.
  void connect(const std::vector<llvm::Function*>& parts) {
    for (llvm::Function* part : parts) {
      for (BasicBlock& block : *part) connect(block);
    }
    for (BasicBlock& block : function_) connect(block);
    for (const auto& [value, offset] : offsets_) {
      if (auto* slot = llvm::dyn_cast<llvm::AllocaInst>(value)) {
        slot->eraseFromParent();
      } else {
        store(value);
      }
    }
    memory_->setAllocatedType(llvm::ArrayType::get(memory_->getAllocatedType(), size_));
  }

 private:
  static llvm::Function* owner_of(llvm::Value* value) {
    if (auto* argument = llvm::dyn_cast<llvm::Argument>(value)) return argument->getParent();
    auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    return instruction != nullptr ? instruction->getFunction() : nullptr;
  }

  // A phi node uses its operand at the end of the block that the operand comes from.
  void connect(BasicBlock& block) {
    llvm::DenseMap<llvm::Value*, llvm::Value*> fetched;
    const auto connect_use = [&](llvm::Use& use, llvm::Instruction& before) {
      const llvm::Function* owner = owner_of(use);
      const bool is_own = owner == block.getParent() && !llvm::isa<llvm::AllocaInst>(use);
      if (owner == nullptr || is_own || use == memory_) return;
      llvm::Value*& local = fetched[use];
      if (local == nullptr) local = fetch(use, before);
      use.set(local);
    };
    for (llvm::Instruction& user : llvm::make_range(block.getFirstNonPHIIt(), block.end())) {
      for (llvm::Use& use : user.operands()) connect_use(use, user);
    }
    for (BasicBlock* next : llvm::successors(&block)) {
      for (llvm::PHINode& phi : next->phis()) {
        for (llvm::Use& use : phi.operands()) {
          if (phi.getIncomingBlock(use) == &block) connect_use(use, *block.getTerminator());
        }
      }
    }
  }

  llvm::Value* fetch(llvm::Value* value, llvm::Instruction& before) {
    llvm::Function* user = before.getFunction();
    if (value == function_.getArg(0)) return user->getArg(0);
    llvm::IRBuilder<> b(&before);
    if (llvm::isa<llvm::AllocaInst>(value)) return address_of(value, b);
    llvm::LoadInst* load =
        b.CreateAlignedLoad(value->getType(), address_of(value, b), alignment_of(value));
    // Only others write the value, and none of them runs while this part does.
    if (user != &function_)
      load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(b.getContext(), {}));
    return load;
  }

  void store(llvm::Value* value) {
    llvm::IRBuilder<> b(memory_->getNextNode());
    if (auto* definition = llvm::dyn_cast<llvm::Instruction>(value)) {
      BasicBlock* block = definition->getParent();
      b.SetInsertPoint(block, llvm::isa<llvm::PHINode>(definition)
                                  ? block->getFirstNonPHIIt()
                                  : std::next(definition->getIterator()));
    }
    b.CreateAlignedStore(value, address_of(value, b), alignment_of(value));
  }

  [[nodiscard]] llvm::Align alignment_of(const llvm::Value* value) const {
    if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(value)) return slot->getAlign();
    return std::min(frame_alignment, function_.getDataLayout().getPrefTypeAlign(value->getType()));
  }

  llvm::Value* address_of(llvm::Value* value, llvm::IRBuilder<>& b) {
    const llvm::Align alignment = alignment_of(value);
    const auto [entry, is_new] = offsets_.insert({value, llvm::alignTo(size_, alignment)});
    if (is_new) {
      const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(value);
      llvm::Type* type = slot != nullptr ? slot->getAllocatedType() : value->getType();
      size_ = entry->second + function_.getDataLayout().getTypeAllocSize(type);
      memory_->setAlignment(std::max(memory_->getAlign(), alignment));
    }
    llvm::Function* user = b.GetInsertBlock()->getParent();
    llvm::Value* base = user == &function_ ? memory() : user->getArg(1);
    return b.CreateConstInBoundsGEP1_64(b.getInt8Ty(), base, entry->second);
  }

  llvm::Function& function_;
  llvm::AllocaInst* memory_;
  llvm::MapVector<llvm::Value*, std::uint64_t> offsets_;
  std::uint64_t size_ = 0;
};

llvm::Function* declare_part(llvm::Function& function) {
  llvm::IRBuilder<> b(function.getContext());
  llvm::Function* part = llvm::Function::Create(
      llvm::FunctionType::get(b.getInt32Ty(), {b.getPtrTy(), b.getPtrTy()}, false),
      llvm::Function::InternalLinkage, function.getName() + "_part", function.getParent());
  part->addFnAttrs(llvm::AttrBuilder(b.getContext(), function.getAttributes().getFnAttrs()));
  part->addFnAttr(part_attribute);
  return part;
}

// Moves the blocks to a new function, which returns the number of the way by which control leaves
// them. Their operands still refer to values of other functions.
llvm::Function* extract(llvm::Function& function, Blocks blocks, llvm::Value* frame,
                        BasicBlock* returning) {
  llvm::Function* part = declare_part(function);
  BasicBlock* calling = blocks.front();
  blocks.front() = calling->splitBasicBlock(calling->getFirstNonPHIIt());
  calling->getTerminator()->eraseFromParent();
  llvm::IRBuilder<> b(calling);
  llvm::SwitchInst* ways =
      b.CreateSwitch(b.CreateCall(part, {function.getArg(0), frame}), returning);
  for (BasicBlock* block : blocks) part->splice(part->end(), &function, block->getIterator());

  // A target with phi nodes needs a way for each block that jumps to it.
  llvm::DenseMap<std::pair<BasicBlock*, BasicBlock*>, BasicBlock*> exits;
  const auto exit_to = [&](BasicBlock* target, BasicBlock* from) {
    BasicBlock*& exit = exits[{target, target->phis().empty() ? nullptr : from}];
    if (exit != nullptr) return exit;
    BasicBlock* arrival = BasicBlock::Create(b.getContext(), "", &function);
    llvm::IRBuilder<>(arrival).CreateBr(target);
    target->replacePhiUsesWith(from, arrival);
    llvm::ConstantInt* way = b.getInt32(ways->getNumCases() + 1);
    ways->addCase(way, arrival);
    exit = BasicBlock::Create(b.getContext(), "", part);
    llvm::IRBuilder<>(exit).CreateRet(way);
    return exit;
  };
  for (BasicBlock* block : blocks) {
    llvm::Instruction* last = block->getTerminator();
    for (unsigned k = 0; k < last->getNumSuccessors(); ++k) {
      if (BasicBlock* target = last->getSuccessor(k); target->getParent() != part)
        last->setSuccessor(k, exit_to(target, block));
    }
    if (llvm::isa<llvm::ReturnInst>(last)) {
      llvm::IRBuilder<>(last).CreateRet(b.getInt32(0));
      last->eraseFromParent();
    }
  }
  return part;
}

void split(llvm::Function& function) {
  llvm::EliminateUnreachableBlocks(function);
  cut_blocks(function, part_length / 2, part_length / 2);
  std::vector<Blocks> groups = BlockGrouper(function).run();

  Frame frame(function);
  BasicBlock* returning = BasicBlock::Create(function.getContext(), "", &function);
  llvm::IRBuilder<>(returning).CreateRetVoid();
  std::vector<llvm::Function*> parts;
  parts.reserve(groups.size());
  for (Blocks& group : groups)
    parts.push_back(extract(function, std::move(group), frame.memory(), returning));
  frame.connect(parts);
}

}  // namespace

void split_into_parts(llvm::Module& module) {
  std::vector<llvm::Function*> long_functions;
  for (llvm::Function& function : module) {
    if (function.getReturnType()->isVoidTy() &&
        total_length(llvm::make_pointer_range(function)) > longest_whole)
      long_functions.push_back(&function);
  }
  for (llvm::Function* function : long_functions) split(*function);
  if (!long_functions.empty()) expect(!llvm::verifyModule(module), "a function's parts are valid");
}

}  // namespace taichi_lite::codegen
