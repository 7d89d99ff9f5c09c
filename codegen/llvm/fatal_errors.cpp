#include "taichi_lite/codegen/llvm/fatal_errors.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <llvm/Support/raw_ostream.h>

#include <mutex>
#include <new>

#include "taichi_lite/runtime/cpu/stack.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen {
namespace {

[[noreturn]] void fail(std::string_view reason) {
  throw InternalError(concatenate("LLVM cannot compile this kernel: ", reason));
}

// All of this process's copy of LLVM shares the two handlers.
void install_handlers() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler([](void*, const char* reason, bool) { fail(reason); });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  });
}

void on_diagnostic(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  if (const auto* frame = llvm::dyn_cast<llvm::DiagnosticInfoStackSize>(diagnostic)) {
    throw Error(ErrorKind::limit,
                concatenate("the values that the kernel holds at once take ", frame->getStackSize(),
                            " bytes, which is more than ", frame->getStackLimit(),
                            "; keep some of them in a field"));
  }
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  fail(text);
}

}  // namespace

void run_llvm(const std::function<void()>& work) {
  install_handlers();
  // LLVM keeps a list of the passes that are running, whose entries lie in their frames.
  const llvm::scope_exit restore(
      [running = llvm::SavePrettyStackState()] { llvm::RestorePrettyStackState(running); });
  cpu::run_on_large_stack(work);
}

void throw_on_diagnostics(llvm::LLVMContext& context) {
  context.setDiagnosticHandlerCallBack(on_diagnostic, nullptr, /*RespectFilters=*/true);
}

}  // namespace taichi_lite::codegen
