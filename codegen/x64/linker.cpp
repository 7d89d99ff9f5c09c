#include "taichi_lite/codegen/x64/linker.h"

#include <llvm/ExecutionEngine/JITLink/JITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <atomic>
#include <cmath>
#include <cstring>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen::x64 {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw InternalError(toString(std::move(error)));
}

template <typename T>
T unwrap(llvm::Expected<T> outcome) {
  check(outcome.takeError());
  return std::move(*outcome);
}

// What the back end may call: block moves, and rounding on processors without SSE4.1.
orc::SymbolMap library_functions(orc::ExecutionSession& session) {
  orc::SymbolMap symbols;
  const auto add = [&](const std::string& name, auto* function) {
    symbols[session.intern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                     llvm::JITSymbolFlags::Exported};
  };
  const auto add_rounding = [&](const std::string& name, float (*single)(float),
                                double (*wide)(double)) {
    add(name + "f", single);
    add(name, wide);
  };
  add("memcpy", &std::memcpy);
  add("memmove", &std::memmove);
  add("memset", &std::memset);
  add_rounding("floor", &::floorf, &::floor);
  add_rounding("ceil", &::ceilf, &::ceil);
  add_rounding("trunc", &::truncf, &::trunc);
  add_rounding("round", &::roundf, &::round);
  add_rounding("rint", &::rintf, &::rint);
  return symbols;
}

}  // namespace

// Everything runs on the calling thread, so a session survives fork.
struct Linker::Session {
  Session()
      : execution(unwrap(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer(execution),
        library(execution.createBareJITDylib("library")) {
    check(library.define(orc::absoluteSymbols(library_functions(execution))));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { llvm::consumeError(execution.endSession()); }

  orc::ExecutionSession execution;
  orc::ObjectLinkingLayer layer;
  orc::JITDylib& library;
  std::atomic<std::uint64_t> loaded = 0;
};

Linker::Linker() : session_(std::make_shared<Session>()) {}

Linker::Loaded Linker::load(const std::string& object, const char* symbol) {
  orc::JITDylib& unit = session_->execution.createBareJITDylib(std::to_string(session_->loaded++));
  std::shared_ptr<void> code(&unit, [session = session_](orc::JITDylib* dropped) {
    llvm::consumeError(session->execution.removeJITDylib(*dropped));
    session->execution.getSymbolStringPool()->clearDeadEntries();
  });
  unit.addToLinkOrder(session_->library);
  check(session_->layer.add(unit, llvm::MemoryBuffer::getMemBufferCopy(object)));
  return {unwrap(session_->execution.lookup({&unit}, symbol)).toPtr<void*>(), std::move(code)};
}

}  // namespace taichi_lite::codegen::x64
