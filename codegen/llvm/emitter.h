// The state that the emitters share while they translate one graph into one LLVM function.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>
#include <unordered_map>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::codegen {

class Emitter;

// What only the target knows how to emit.
class Platform {
 public:
  Platform() = default;
  Platform(const Platform&) = delete;
  Platform& operator=(const Platform&) = delete;
  virtual ~Platform() = default;

  // The leaves that come from the launch. The builder stands in the function's entry block.
  virtual llvm::Value* emit_input(Emitter& emitter, const ir::Node& leaf) = 0;
  // The convergent ops, which pass between a GPU's threads.
  virtual llvm::Value* emit_cooperation(Emitter& /*emitter*/, const ir::Node& node) {
    throw InternalError(concatenate("this target has no '", info(node.op).name, "'"));
  }
  // A `claim_block` or `release_block`.
  virtual llvm::Value* emit_block_change(Emitter& /*emitter*/, const ir::Node& node) {
    throw InternalError(concatenate("this target has no '", info(node.op).name, "'"));
  }
  // Hands the message of a `print` or of a failed `check` to the runtime. Each word is an i64.
  virtual void emit_message(Emitter& emitter, const ir::Node& node,
                            const std::vector<llvm::Value*>& words) = 0;
};

struct EmitterOptions {
  Variant variant;
  int lanes = 1;
  // Without mask registers a varying u1 is held as 32 equal bits for each lane, the form that
  // compares give and blends take. LLVM would pack it into narrower lanes between blocks.
  bool mask_registers = false;
  // Whether the graph is all that its function runs, so that what it does not write never changes.
  bool is_whole_function = true;
  llvm::SyncScope::ID atomic_scope = llvm::SyncScope::System;
};

// Scalars of f16 and bf16 are held as i16.
class Emitter {
 public:
  // The builder stands at the end of a block that the entry block leads to.
  Emitter(llvm::IRBuilder<>& builder, Platform& platform, const ir::Kernel& kernel,
          const ir::Graph& graph, EmitterOptions options);

  void emit_region(const ir::Region& region);

  llvm::Value* value(ir::Value node);
  // Broadcasts a uniform value if `varying` asks for a vector.
  llvm::Value* value(ir::Value node, bool varying);
  void define(ir::Value node, llvm::Value* emitted) { values_[node] = emitted; }

  // Makes the nodes stand for the scalars of a row on the stack. Each use loads its own, since
  // loading them all at the start would only spill them again.
  void define_on_stack(const ir::Values& nodes, llvm::Value* row);
  // The values as one vector if they are such a row, or else null.
  llvm::Value* load_together(std::span<const ir::Value> nodes);

  [[nodiscard]] llvm::Type* type(ir::Type type) const;
  // The same as `type`, except that a u1 is a byte.
  [[nodiscard]] llvm::Type* stored_type(DType dtype, bool varying = false) const;
  llvm::Value* to_stored(llvm::Value* emitted, DType dtype) const;
  llvm::Value* from_stored(llvm::Value* stored, DType dtype) const;
  // Between a u1 as it is held and LLVM's i1 or vector of i1.
  llvm::Value* to_condition(llvm::Value* held) const;
  llvm::Value* from_condition(llvm::Value* condition) const;

  llvm::BasicBlock* add_block(const char* name) const;
  llvm::AllocaInst* add_stack_slot(llvm::Type* type) const;

  llvm::IRBuilder<>& builder;
  Platform& platform;
  const ir::Kernel& kernel;
  const EmitterOptions options;
  const analysis::Accesses accesses;
  // Where each `exit_if` of the innermost loop jumps to. Its phi nodes are the loop's results.
  llvm::BasicBlock* loop_exit = nullptr;
  // Where a failed check jumps to, if it does not return.
  llvm::BasicBlock* scope_exit = nullptr;

 private:
  void emit_node(const ir::Node& node);
  llvm::Value* emit_leaf(const ir::Node& leaf);

  struct StackPlace {
    llvm::Value* row = nullptr;
    unsigned position = 0;
  };

  ir::NodeMap<llvm::Value*> values_;
  std::unordered_map<ir::Value, StackPlace> on_stack_;
};

llvm::Value* emit_arithmetic(Emitter& emitter, const ir::Node& node);
llvm::Value* emit_integer_division(Emitter& emitter, const ir::Node& node);

// For short loops only: one that is marked so never polls the stop flag.
void forbid_unrolling(llvm::Instruction* latch);

void emit_branch(Emitter& emitter, const ir::Node& node);
void emit_loop(Emitter& emitter, const ir::Node& node);
void emit_exit(Emitter& emitter, const ir::Node& node);
void emit_scope(Emitter& emitter, const ir::Node& node);
void emit_print(Emitter& emitter, const ir::Node& node);
void emit_check(Emitter& emitter, const ir::Node& node);

void emit_read(Emitter& emitter, const ir::Node& node);
void emit_write(Emitter& emitter, const ir::Node& node);
llvm::Value* emit_update(Emitter& emitter, const ir::Node& node);
void emit_prefetch(Emitter& emitter, const ir::Node& node);

llvm::Value* emit_cross_lane(Emitter& emitter, const ir::Node& node);
void emit_per_lane(Emitter& emitter, const ir::Node& node);

}  // namespace taichi_lite::codegen
