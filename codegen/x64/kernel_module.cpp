#include "taichi_lite/codegen/x64/kernel_module.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/codegen/llvm/machine.h"
#include "taichi_lite/codegen/llvm/stop_polls.h"
#include "taichi_lite/codegen/x64/blocks.h"
#include "taichi_lite/passes/serial/vectorize_serial_loops.h"
#include "taichi_lite/runtime/cpu/kernel_abi.h"

namespace taichi_lite::codegen::x64 {
namespace {

using cpu::KernelContext;
using cpu::KernelServices;
using cpu::ParallelLoop;
using cpu::ReductionTarget;
using ir::Op;
using llvm::Value;

llvm::FunctionType* function_type(llvm::LLVMContext& context, bool takes_range) {
  llvm::IRBuilder<> b(context);
  std::vector<llvm::Type*> parameters = {b.getPtrTy()};
  if (takes_range)
    parameters.insert(parameters.end(), {b.getInt64Ty(), b.getInt64Ty(), b.getPtrTy()});
  return llvm::FunctionType::get(b.getVoidTy(), parameters, false);
}

// One function of the module: the entry, a serial task, or the range function of a parallel task.
class CpuFunction : public Platform {
 public:
  CpuFunction(llvm::Module& module, const std::string& name, bool takes_range)
      : b_(module.getContext()) {
    function_ = llvm::Function::Create(function_type(module.getContext(), takes_range),
                                       llvm::Function::InternalLinkage, name, module);
    function_->setDoesNotThrow();
    // The estimates turn zero and infinity into NaN.
    function_->addFnAttr("reciprocal-estimates", "none");
    function_->addFnAttr("probe-stack", "inline-asm");
    function_->addFnAttr("warn-stack-size", std::to_string(cpu::frame_limit));
    function_->addFnAttr(stop_flag_attribute, std::to_string(offsetof(KernelContext, stopped)));
    b_.SetInsertPoint(add_block("entry"));
    llvm::BasicBlock* start = add_block("start");
    b_.CreateBr(start);
    b_.SetInsertPoint(start);
  }

  llvm::IRBuilder<>& builder() { return b_; }
  llvm::Function* function() { return function_; }
  Value* context() { return function_->getArg(0); }

  llvm::BasicBlock* add_block(const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, function_);
  }
  Value* field(Value* record, std::size_t offset) {
    return b_.CreateConstGEP1_64(b_.getInt8Ty(), record, offset);
  }
  Value* load_pointer(Value* record, std::size_t offset) {
    return b_.CreateLoad(b_.getPtrTy(), field(record, offset));
  }

  Value* call_service(std::size_t offset, std::vector<Value*> arguments,
                      llvm::Type* result = nullptr) {
    arguments.insert(arguments.begin(), context());
    std::vector<llvm::Type*> types;
    types.reserve(arguments.size());
    for (const Value* argument : arguments) types.push_back(argument->getType());
    Value* service =
        load_pointer(load_pointer(context(), offsetof(KernelContext, services)), offset);
    if (result == nullptr) result = b_.getVoidTy();
    return b_.CreateCall(llvm::FunctionType::get(result, types, false), service, arguments);
  }

  Value* argument_slot(std::int64_t slot) {
    return field(load_pointer(context(), offsetof(KernelContext, arguments)),
                 static_cast<std::size_t>(slot) * sizeof(Slot));
  }
  Value* scratch() { return load_pointer(context(), offsetof(KernelContext, scratch)); }

  Value* emit_input(Emitter& emitter, const ir::Node& leaf) override {
    const auto private_base = [&] {
      return load_pointer(function_->getArg(3),
                          static_cast<std::size_t>(leaf.copied_target()) * sizeof(void*));
    };
    switch (leaf.op) {
      case Op::argument:
        if (leaf.type.kind == ir::Type::Kind::pointer)
          return load_pointer(argument_slot(leaf.immediate), 0);
        return emitter.from_stored(
            b_.CreateLoad(emitter.stored_type(leaf.dtype()), argument_slot(leaf.immediate)),
            leaf.dtype());
      case Op::seed:
        return b_.CreateLoad(b_.getInt64Ty(), field(context(), offsetof(KernelContext, seed)));
      case Op::scratch_base: return scratch();
      case Op::shared_base: return emit_shared_array(emitter, leaf);
      case Op::range_begin: return function_->getArg(1);
      case Op::range_end: return function_->getArg(2);
      case Op::private_base: return private_base();
      case Op::is_private: return b_.CreateIsNotNull(private_base());
      default: throw InternalError(concatenate("the CPU has no '", info(leaf.op).name, "'"));
    }
  }

  Value* emit_cooperation(Emitter& emitter, const ir::Node& node) override {
    return emit_warp_exchange(emitter, node);
  }

  Value* emit_block_change(Emitter& emitter, const ir::Node& node) override {
    const auto [tree, pointer] = emitter.kernel.tree_node_of(node);
    const int slot = emitter.kernel.parameter(emitter.kernel.tree(tree).parameter).slot;
    std::vector<Value*> arguments = {b_.CreateLoad(b_.getInt64Ty(), argument_slot(slot)),
                                     b_.getInt64(static_cast<std::uint64_t>(pointer)),
                                     b_.CreateSExt(emitter.value(node.operand()), b_.getInt64Ty())};
    if (node.op == Op::release_block) {
      return call_service(offsetof(KernelServices, release_block), std::move(arguments));
    }
    Value* block =
        call_service(offsetof(KernelServices, claim_block), std::move(arguments), b_.getInt32Ty());
    // The registers of the loop around it then need not survive a call.
    llvm::cast<llvm::CallInst>(block)->addFnAttr(llvm::Attribute::Cold);
    return block;
  }

  void emit_message(Emitter& emitter, const ir::Node& node,
                    const std::vector<Value*>& words) override {
    Value* list = emitter.add_stack_slot(llvm::ArrayType::get(b_.getInt64Ty(), words.size()));
    for (std::size_t k = 0; k < words.size(); ++k)
      b_.CreateStore(words[k], field(list, k * sizeof(Bits)));
    call_service(
        node.op == Op::print ? offsetof(KernelServices, print) : offsetof(KernelServices, fail),
        {b_.getInt64(static_cast<std::uint64_t>(node.message())), list});
  }

 private:
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
};

int loop_depth(const ir::Region& region) {
  int depth = 0;
  for (const ir::Node* node : region.body) {
    for (const ir::Region& nested : node->regions)
      depth = std::max(depth, loop_depth(nested) + (node->op == Op::loop ? 1 : 0));
  }
  return depth;
}

// Whether it has loops besides those over its range, which has one level or, by rows, two.
bool has_serial_loops(const ir::Task& task) {
  const bool is_one_row = std::ranges::any_of(task.graph->root.body, [](const ir::Node* node) {
    return node->op == Op::loop && !ir::Loop(*node).initial().empty() &&
           ir::Loop(*node).initial().front()->op == Op::range_begin;
  });
  const int range_depth = is_one_row ? 1 : 2;
  return loop_depth(task.graph->root) > (task.parallel ? range_depth : 0);
}

std::string task_name(const ir::Kernel& kernel, std::size_t number) {
  return concatenate(kernel.tasks[number].parallel ? "parallel" : "serial", number);
}

llvm::Function* emit_task(llvm::Module& module, const ir::Kernel& kernel, std::size_t number,
                          EmitterOptions options) {
  const ir::Task& task = kernel.tasks[number];
  CpuFunction function(module, task_name(kernel, number), task.parallel);
  if (task.lanes > 1) {
    function.function()->addFnAttr(vectorized_attribute);
  } else if (has_serial_loops(task)) {
    function.function()->addFnAttr(serial_loops_attribute);
  }
  if (analysis::uses_call_stack(kernel, task.graph->root)) {
    // Probes would touch every page of the call stack at each launch. The frame is sure to fit
    // without them, as it stays within `frame_limit`.
    function.function()->removeFnAttr("probe-stack");
    function.function()->addFnAttr(recursion_attribute);
  }
  options.lanes = passes::vector_width(task);
  Emitter(function.builder(), function, kernel, *task.graph, options).emit_region(task.graph->root);
  // Other threads are sure to see streamed stores only after a fence.
  if (std::ranges::any_of(task.graph->nodes, &ir::Node::streaming)) {
    function.builder().CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
  }
  function.builder().CreateRetVoid();
  return function.function();
}

// Makes the function that runs the tasks in order. It imports those that the module lacks by then.
class EntryEmitter {
 public:
  EntryEmitter(llvm::Module& module, const ir::Kernel& kernel)
      : module_(module), kernel_(kernel), entry_(module, entry_name, false), b_(entry_.builder()) {}

  void emit() {
    entry_.function()->setLinkage(llvm::Function::ExternalLinkage);
    // It only fills in records and makes calls, so optimising it would gain nothing.
    entry_.function()->addFnAttr(llvm::Attribute::OptimizeNone);
    entry_.function()->addFnAttr(llvm::Attribute::NoInline);
    llvm::BasicBlock* done = entry_.add_block("done");
    for (std::size_t k = 0; k < kernel_.tasks.size(); ++k) {
      const ir::Task& task = kernel_.tasks[k];
      llvm::FunctionCallee body = module_.getOrInsertFunction(
          task_name(kernel_, k), function_type(module_.getContext(), task.parallel));
      if (task.parallel) {
        emit_launch(task, body.getCallee());
      } else {
        b_.CreateCall(body, {entry_.context()});
      }
      Value* stopped = b_.CreateLoad(
          b_.getInt64Ty(), entry_.field(entry_.context(), offsetof(KernelContext, stopped)));
      llvm::BasicBlock* next = entry_.add_block("next");
      b_.CreateCondBr(b_.CreateIsNull(stopped), next, done);
      b_.SetInsertPoint(next);
    }
    b_.CreateBr(done);
    b_.SetInsertPoint(done);
    b_.CreateRetVoid();
  }

 private:
  void set(Value* record, std::size_t offset, Value* value) {
    b_.CreateStore(value, entry_.field(record, offset));
  }
  template <typename Field>
  void set_constant(Value* record, std::size_t offset, Field value) {
    set(record, offset, b_.getIntN(8 * sizeof(Field), static_cast<std::uint64_t>(value)));
  }

  void describe_target(Value* record, const ir::CopiedTarget& target, Value* count) {
    const analysis::Span span = analysis::span_of(kernel_, target);
    set(record, offsetof(ReductionTarget, base),
        target.slot < 0 ? entry_.scratch()
                        : entry_.load_pointer(entry_.argument_slot(target.slot), 0));
    set(record, offsetof(ReductionTarget, count), count);
    set_constant(record, offsetof(ReductionTarget, first), span.first);
    set_constant(record, offsetof(ReductionTarget, updates), target.updates);
    set_constant(record, offsetof(ReductionTarget, dtype), kernel_.buffer(target.buffer).dtype);
    set_constant(record, offsetof(ReductionTarget, reduction), target.reduction);
    set_constant(record, offsetof(ReductionTarget, dense), span.dense);
  }

  void emit_launch(const ir::Task& task, Value* body) {
    Emitter setup(b_, entry_, kernel_, *task.setup, {.is_whole_function = false});
    setup.emit_region(task.setup->root);
    const ir::Values& sizes = task.setup->root.yields;
    Value* count = setup.value(sizes[0]);
    llvm::BasicBlock* run = entry_.add_block("run");
    llvm::BasicBlock* after = entry_.add_block("ran");
    b_.CreateCondBr(b_.CreateICmpSGT(count, b_.getInt64(0)), run, after);
    b_.SetInsertPoint(run);

    const std::size_t bytes = sizeof(ParallelLoop) + (task.copied.size() * sizeof(ReductionTarget));
    Value* loop =
        setup.add_stack_slot(llvm::ArrayType::get(b_.getInt64Ty(), bytes / sizeof(std::int64_t)));
    Value* targets = entry_.field(loop, sizeof(ParallelLoop));
    for (std::size_t k = 0; k < task.copied.size(); ++k) {
      describe_target(entry_.field(targets, k * sizeof(ReductionTarget)), task.copied[k],
                      setup.value(sizes[k + 2]));
    }
    set(loop, offsetof(ParallelLoop, body), body);
    set(loop, offsetof(ParallelLoop, count), count);
    set(loop, offsetof(ParallelLoop, step), setup.value(sizes[1]));
    set(loop, offsetof(ParallelLoop, targets), targets);
    set_constant(loop, offsetof(ParallelLoop, cost), task.cost);
    set_constant(loop, offsetof(ParallelLoop, max_threads), std::int64_t{task.hints.max_threads});
    set_constant(loop, offsetof(ParallelLoop, target_count), task.copied.size());
    entry_.call_service(offsetof(KernelServices, parallel_for), {loop});
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  llvm::Module& module_;
  const ir::Kernel& kernel_;
  CpuFunction entry_;
  llvm::IRBuilder<>& b_;
};

}  // namespace

void emit_kernel(llvm::Module& module, const ir::Kernel& lowered, const CompileUnit& unit,
                 Variant variant, bool mask_registers) {
  // The entry comes first in a listing.
  std::optional<EntryEmitter> entry;
  if (unit.has_entry) entry.emplace(module, lowered);
  for (const std::size_t number : unit.tasks) {
    llvm::Function* task =
        emit_task(module, lowered, number, {.variant = variant, .mask_registers = mask_registers});
    if (!entry) task->setLinkage(llvm::Function::ExternalLinkage);
  }
  if (entry) entry->emit();
}

}  // namespace taichi_lite::codegen::x64
