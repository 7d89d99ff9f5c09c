#include <span>
#include <utility>

#include <llvm/IR/MDBuilder.h>

#include "taichi_lite/analysis/index_ranges.h"
#include "taichi_lite/analysis/list_matches.h"
#include "taichi_lite/codegen/llvm/emitter.h"

namespace taichi_lite::codegen {
namespace {

void add_phis(Emitter& emitter, llvm::BasicBlock* block, const ir::Values& values) {
  llvm::IRBuilder<> builder(block);
  for (const ir::Value value : values)
    emitter.define(value, builder.CreatePHI(emitter.type(value->type), 2));
}

// Jumps to a block, and gives its phi nodes these values.
void jump(Emitter& emitter, llvm::BasicBlock* block, std::span<const ir::Value> values) {
  auto value = values.begin();
  for (llvm::PHINode& phi : block->phis()) {
    phi.addIncoming(emitter.value(*value++, phi.getType()->isVectorTy()),
                    emitter.builder.GetInsertBlock());
  }
  emitter.builder.CreateBr(block);
}

// Keeps the blocks in the order of the source, which is how the listings read best.
void continue_in(Emitter& emitter, llvm::BasicBlock* block) {
  block->moveAfter(emitter.builder.GetInsertBlock());
  emitter.builder.SetInsertPoint(block);
}

void send_message(Emitter& emitter, const ir::Node& node, std::span<const ir::Value> values) {
  llvm::IRBuilder<>& b = emitter.builder;
  std::vector<llvm::Value*> words;
  for (const ir::Value value : values) {
    llvm::Type* raw = b.getIntNTy(static_cast<unsigned>(bit_width(value->dtype())));
    words.push_back(b.CreateZExt(b.CreateBitCast(emitter.value(value), raw), b.getInt64Ty()));
  }
  emitter.platform.emit_message(emitter, node, words);
}

void mark_loop(llvm::Instruction* latch, llvm::StringRef property) {
  llvm::LLVMContext& context = latch->getContext();
  llvm::MDNode* rule = llvm::MDNode::get(context, llvm::MDString::get(context, property));
  llvm::MDNode* loop = llvm::MDNode::getDistinct(context, {nullptr, rule});
  loop->replaceOperandWith(0, loop);
  latch->setMetadata(llvm::LLVMContext::MD_loop, loop);
}

}  // namespace

void forbid_unrolling(llvm::Instruction* latch) { mark_loop(latch, "llvm.loop.unroll.disable"); }

void emit_branch(Emitter& emitter, const ir::Node& node) {
  llvm::BasicBlock* if_true = emitter.add_block("then");
  llvm::BasicBlock* if_false = emitter.add_block("else");
  llvm::BasicBlock* after = emitter.add_block("endif");
  add_phis(emitter, after, node.results);
  const ir::Value condition = ir::Branch(node).condition();
  llvm::MDNode* weights = nullptr;
  if (analysis::is_range_test(emitter.kernel, condition)) {
    weights = llvm::MDBuilder(emitter.builder.getContext()).createBranchWeights(16, 1);
  }
  emitter.builder.CreateCondBr(emitter.value(condition), if_true, if_false, weights);
  for (std::size_t side = 0; side < 2; ++side) {
    continue_in(emitter, side == 0 ? if_true : if_false);
    emitter.emit_region(node.regions[side]);
    jump(emitter, after, node.regions[side].yields);
  }
  continue_in(emitter, after);
}

void emit_loop(Emitter& emitter, const ir::Node& node) {
  const ir::Region& body = node.regions[0];
  llvm::BasicBlock* top = emitter.add_block("loop");
  llvm::BasicBlock* after = emitter.add_block("endloop");
  add_phis(emitter, top, body.arguments);
  add_phis(emitter, after, node.results);
  jump(emitter, top, ir::Loop(node).initial());
  continue_in(emitter, top);
  llvm::BasicBlock* outer_exit = std::exchange(emitter.loop_exit, after);
  emitter.emit_region(body);
  emitter.loop_exit = outer_exit;
  jump(emitter, top, body.yields);
  llvm::Instruction* latch = emitter.builder.GetInsertBlock()->getTerminator();
  if (node.rolled) {
    forbid_unrolling(latch);
  } else if (analysis::works_on_matches(node)) {
    // LLVM's vectoriser reckons that every branch is taken in half of the trips.
    mark_loop(latch, "llvm.loop.disable_nonforced");
  }
  continue_in(emitter, after);
}

void emit_exit(Emitter& emitter, const ir::Node& node) {
  llvm::BasicBlock* leave = emitter.add_block("leave");
  llvm::BasicBlock* stay = emitter.add_block("stay");
  emitter.builder.CreateCondBr(emitter.value(ir::Exit(node).condition()), leave, stay);
  continue_in(emitter, leave);
  jump(emitter, emitter.loop_exit, ir::Exit(node).results());
  continue_in(emitter, stay);
}

void emit_scope(Emitter& emitter, const ir::Node& node) {
  llvm::BasicBlock* after = emitter.add_block("endscope");
  llvm::BasicBlock* outer_exit = std::exchange(emitter.scope_exit, after);
  emitter.emit_region(node.regions[0]);
  emitter.scope_exit = outer_exit;
  jump(emitter, after, {});
  continue_in(emitter, after);
}

void emit_print(Emitter& emitter, const ir::Node& node) {
  send_message(emitter, node, node.operands);
}

void emit_check(Emitter& emitter, const ir::Node& node) {
  llvm::BasicBlock* failed = emitter.add_block("failed");
  llvm::BasicBlock* passed = emitter.add_block("passed");
  emitter.builder.CreateCondBr(emitter.value(ir::Check(node).condition()), passed, failed);
  continue_in(emitter, failed);
  send_message(emitter, node, ir::Check(node).values());
  if (emitter.scope_exit != nullptr) {
    emitter.builder.CreateBr(emitter.scope_exit);
  } else {
    emitter.builder.CreateRetVoid();
  }
  continue_in(emitter, passed);
}

}  // namespace taichi_lite::codegen
