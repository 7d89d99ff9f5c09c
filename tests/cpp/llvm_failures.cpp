#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <new>

#include "taichi_lite/codegen/llvm/machine.h"
#include "taichi_lite/codegen/nvptx/gpu.h"
#include "taichi_lite/codegen/x64/instruction_set.h"
#include "taichi_lite/codegen/x64/linker.h"
#include "testing.h"

// NOLINTBEGIN(readability-identifier-naming): LeakSanitizer's names. They are null without it.
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
// NOLINTEND(readability-identifier-naming)

namespace taichi_lite::codegen {
namespace {

using Body = std::function<void(llvm::IRBuilder<>&)>;

// A failed compile abandons LLVM's objects on purpose.
class Failing {
 public:
  Failing() {
    // These register the back ends.
    const x64::InstructionSet instruction_set("x86-64");
    const nvptx::Gpu gpu(75);
    if (__lsan_disable != nullptr) __lsan_disable();
  }
  Failing(const Failing&) = delete;
  Failing& operator=(const Failing&) = delete;
  ~Failing() {
    if (__lsan_enable != nullptr) __lsan_enable();
  }
};

Machine cpu_machine() { return {"x86_64-linux-gnu", "x86-64", "", {}}; }
Machine gpu_machine() { return {"nvptx64-nvidia-cuda", "sm_75", "+ptx63", {}}; }

// Compiles `int answer()`, which gives 42 after `body`.
std::string compile(Machine& machine, Output output, const Body& body = [](auto&) {}) {
  return machine.compile(
      [&](llvm::Module& module) {
        llvm::IRBuilder<> b(module.getContext());
        auto* function = llvm::Function::Create(llvm::FunctionType::get(b.getInt32Ty(), false),
                                                llvm::Function::ExternalLinkage, "answer", module);
        b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
        body(b);
        b.CreateRet(b.getInt32(42));
      },
      output);
}

int run(const std::string& object) {
  return reinterpret_cast<int (*)()>(x64::Linker().load({object}, "answer").symbol)();
}

void use_avx(llvm::IRBuilder<>& b) { b.CreateIntrinsic(llvm::Intrinsic::x86_avx_vzeroall, {}); }

}  // namespace

TEST_CASE_METHOD(Failing, "an instruction that LLVM cannot select throws, again and again") {
  Machine cpu = cpu_machine();
  Machine gpu = gpu_machine();
  for (int round = 0; round < 3; ++round) {
    CHECK_THROWS_WITH(compile(cpu, Output::object, use_avx), contains("Cannot select"));
    CHECK(run(compile(cpu, Output::object)) == 42);
    CHECK_THROWS_WITH(compile(gpu, Output::assembly, use_avx), contains("Cannot select"));
    CHECK_THAT(compile(gpu, Output::assembly), contains("42"));
  }
}

TEST_CASE_METHOD(Failing, "an error that a pass reports throws") {
  Machine gpu = gpu_machine();
  const Body variable_frame = [](llvm::IRBuilder<>& b) {
    llvm::Value* null = llvm::Constant::getNullValue(b.getPtrTy(1));
    b.CreateStore(b.CreateAlloca(b.getInt8Ty(), b.CreateLoad(b.getInt64Ty(), null, true)), null,
                  true);
  };
  CHECK_THROWS_WITH(compile(gpu, Output::assembly, variable_frame),
                    contains("PTX ISA version 7.3"));
  CHECK_THAT(compile(gpu, Output::assembly), contains("42"));
}

TEST_CASE_METHOD(Failing, "a frame past its limit is refused") {
  Machine cpu = cpu_machine();
  const Body large_frame = [](llvm::IRBuilder<>& b) {
    b.GetInsertBlock()->getParent()->addFnAttr("warn-stack-size", "4096");
    llvm::Value* local = b.CreateAlloca(b.getInt8Ty(), b.getInt64(10'000));
    b.CreateStore(local, local, /*isVolatile=*/true);
  };
  CHECK_THROWS_WITH(compile(cpu, Output::object, large_frame), contains("more than 4096"));
}

TEST_CASE_METHOD(Failing, "an allocation that fails in LLVM throws") {
  Machine cpu = cpu_machine();
  const Body refuse = [](llvm::IRBuilder<>&) { llvm::report_bad_alloc_error("no memory"); };
  CHECK_THROWS_AS(compile(cpu, Output::object, refuse), std::bad_alloc);
  CHECK(run(compile(cpu, Output::object)) == 42);
}

TEST_CASE_METHOD(Failing, "a call of an unknown function does not link") {
  Machine cpu = cpu_machine();
  const Body call = [](llvm::IRBuilder<>& b) {
    b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction("missing", b.getVoidTy()));
  };
  CHECK_THROWS_WITH(run(compile(cpu, Output::object, call)), contains("unknown function missing"));
}

}  // namespace taichi_lite::codegen
