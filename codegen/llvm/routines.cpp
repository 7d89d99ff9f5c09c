#include "taichi_lite/codegen/llvm/routines.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "taichi_lite/codegen/llvm/machine.h"

namespace taichi_lite::codegen {
namespace {

// A routine has nothing of the launch, only its operands.
class RoutinePlatform : public Platform {
 public:
  explicit RoutinePlatform(llvm::Function& function) : function_(function) {}

  llvm::Value* emit_input(Emitter& /*emitter*/, const ir::Node& leaf) override {
    expect(leaf.op == ir::Op::argument, "a routine's inputs are its operands");
    return function_.getArg(static_cast<unsigned>(leaf.immediate));
  }

  void emit_message(Emitter& /*emitter*/, const ir::Node& /*node*/,
                    const std::vector<llvm::Value*>& /*words*/) override {
    throw InternalError("a routine sends no messages");
  }

 private:
  llvm::Function& function_;
};

const ir::Graph& graph_for(const ir::Kernel& kernel, const ir::Node& call, int lanes) {
  const auto found = std::ranges::find_if(kernel.routines, [&](const ir::Routine& routine) {
    return routine.op == call.op && routine.dtype == call.dtype() && routine.lanes == lanes;
  });
  expect(found != kernel.routines.end(), "a math function is written out or has a routine");
  return *found->graph;
}

llvm::Function* routine_for(const Emitter& caller, const ir::Node& call) {
  EmitterOptions options = caller.options;
  if (!call.type.varying) options.lanes = 1;
  llvm::Module& module = *caller.builder.GetInsertBlock()->getModule();
  const std::string symbol =
      concatenate(info(call.op).name, "_", name(call.dtype()), "x", options.lanes);
  if (llvm::Function* known = module.getFunction(symbol)) return known;

  llvm::Type* type = caller.type(call.type);
  const std::vector<llvm::Type*> parameters(call.operands.size(), type);
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(type, parameters, false),
                             llvm::Function::InternalLinkage, symbol, module);
  // With these, LLVM still takes a call for arithmetic, which it may hoist or drop.
  function->setDoesNotThrow();
  function->setDoesNotAccessMemory();
  function->setWillReturn();
  if (options.lanes > 1) function->addFnAttr(vectorized_attribute);

  llvm::IRBuilder<> b(llvm::BasicBlock::Create(module.getContext(), "entry", function));
  llvm::BasicBlock* start = llvm::BasicBlock::Create(module.getContext(), "start", function);
  b.CreateBr(start);
  b.SetInsertPoint(start);
  const ir::Graph& graph = graph_for(caller.kernel, call, options.lanes);
  RoutinePlatform platform(*function);
  Emitter emitter(b, platform, caller.kernel, graph, options);
  emitter.emit_region(graph.root);
  b.CreateRet(emitter.value(graph.root.yields.front(), call.type.varying));
  return function;
}

}  // namespace

llvm::Value* emit_routine_call(Emitter& emitter, const ir::Node& node,
                               const std::vector<llvm::Value*>& operands) {
  return emitter.builder.CreateCall(routine_for(emitter, node), operands);
}

}  // namespace taichi_lite::codegen
