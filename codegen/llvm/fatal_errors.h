// Makes exceptions of the errors with which LLVM would end the process.
#pragma once

#include <functional>

namespace llvm {
class LLVMContext;
}

namespace taichi_lite::codegen {

// Runs `work` on a large stack. A fatal error in it throws an InternalError, and a failed
// allocation std::bad_alloc. LLVM is built without exceptions, so one that passes through leaves
// its objects half changed: they must be neither used nor destroyed afterwards.
void run_llvm(const std::function<void()>& work);

// Makes the errors that a pass reports to this context throw too. A function whose frame is larger
// than its "warn-stack-size" attribute throws an Error of kind `limit`.
void throw_on_diagnostics(llvm::LLVMContext& context);

}  // namespace taichi_lite::codegen
