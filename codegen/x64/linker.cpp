#include "taichi_lite/codegen/x64/linker.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ExecutionEngine/JITLink/ELF_x86_64.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>

#include <cmath>
#include <cstring>
#include <exception>
#include <utility>
#include <vector>

#include "taichi_lite/codegen/llvm/fatal_errors.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen::x64 {
namespace {

namespace jitlink = llvm::jitlink;
using llvm::orc::ExecutorAddr;
using Memory = jitlink::JITLinkMemoryManager;

// What the back end may call: block moves, and the exact operations that a processor may lack.
llvm::StringMap<ExecutorAddr> library_functions() {
  llvm::StringMap<ExecutorAddr> functions = {{"memcpy", ExecutorAddr::fromPtr(&std::memcpy)},
                                             {"memmove", ExecutorAddr::fromPtr(&std::memmove)},
                                             {"memset", ExecutorAddr::fromPtr(&std::memset)}};
  const auto add = [&]<typename... Singles, typename... Doubles>(const std::string& name,
                                                                 float (*single)(Singles...),
                                                                 double (*wide)(Doubles...)) {
    functions[name + "f"] = ExecutorAddr::fromPtr(single);
    functions[name] = ExecutorAddr::fromPtr(wide);
  };
  using Unary = double (*)(double);
  using Binary = double (*)(double, double);
  add("floor", &::floorf, Unary{::floor});
  add("ceil", &::ceilf, Unary{::ceil});
  add("trunc", &::truncf, Unary{::trunc});
  add("round", &::roundf, Unary{::round});
  add("roundeven", &::roundevenf, Unary{::roundeven});
  add("rint", &::rintf, Unary{::rint});
  add("nearbyint", &::nearbyintf, Unary{::nearbyint});
  add("fmin", &::fminf, Binary{::fmin});
  add("fmax", &::fmaxf, Binary{::fmax});
  add("fmod", &::fmodf, Binary{::fmod});
  add("fma", &::fmaf, static_cast<double (*)(double, double, double)>(::fma));
  return functions;
}

// One object's code and constants. They share pages, which are never writable and executable at
// once: JITLink works on a copy, which `install` then moves into place.
class Image final : public Memory {
 public:
  explicit Image(cpu::PagePool& pool) : pool_(pool) {}

  void allocate(const jitlink::JITLinkDylib* /*library*/, jitlink::LinkGraph& graph,
                OnAllocatedFunction done) override {
    jitlink::BasicLayout layout(graph);
    std::vector<std::pair<jitlink::BasicLayout::Segment*, std::uint64_t>> offsets;
    std::uint64_t size = 0;
    for (auto& [group, segment] : layout.segments()) {
      offsets.emplace_back(&segment, llvm::alignTo(size, segment.Alignment));
      size = offsets.back().second + segment.ContentSize + segment.ZeroFillSize;
    }
    try {
      copy_.resize(size);
      pages_ = pool_.allocate(std::ssize(copy_));
    } catch (...) {
      refusal = std::current_exception();
      done(llvm::createStringError("out of memory"));
      return;
    }
    for (const auto& [segment, offset] : offsets) {
      segment->Addr = ExecutorAddr::fromPtr(pages_.get() + offset);
      segment->WorkingMem = copy_.data() + offset;
    }
    if (llvm::Error error = layout.apply()) {
      done(std::move(error));
    } else {
      done(std::make_unique<NothingToFinalize>());
    }
  }

  void deallocate(std::vector<FinalizedAlloc> /*none*/, OnDeallocatedFunction done) override {
    done(llvm::Error::success());
  }

  cpu::Pages install() {
    cpu::set_access(pages_.get(), std::ssize(copy_), cpu::PageAccess::read_write);
    std::memcpy(pages_.get(), copy_.data(), copy_.size());
    cpu::set_access(pages_.get(), std::ssize(copy_), cpu::PageAccess::read_execute);
    return pages_;
  }

  std::exception_ptr refusal;  // why there is no memory

 private:
  struct NothingToFinalize final : InFlightAlloc {
    void abandon(OnAbandonedFunction done) override { done(llvm::Error::success()); }
    void finalize(OnFinalizedFunction done) override { done(FinalizedAlloc()); }
  };

  cpu::PagePool& pool_;
  std::vector<char> copy_;
  cpu::Pages pages_;
};

struct Outcome {
  llvm::StringMap<ExecutorAddr> functions = library_functions();  // and those loaded so far
  std::string error;
};

// JITLink's callbacks for one object. All of them run on the calling thread.
class Link final : public jitlink::JITLinkContext {
 public:
  Link(Image& image, Outcome& outcome)
      : JITLinkContext(nullptr), image_(image), outcome_(outcome) {}

  Memory& getMemoryManager() override { return image_; }

  void lookup(const LookupMap& names,
              std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    const llvm::StringMap<ExecutorAddr>& functions = outcome_.functions;
    jitlink::AsyncLookupResult found;
    for (const auto& [name, flags] : names) {
      if (!functions.contains(*name)) {
        next->run(llvm::createStringError("the kernel calls the unknown function " + *name));
        return;
      }
      found[name] = {functions.at(*name), llvm::JITSymbolFlags::Exported};
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph& graph) override {
    for (const jitlink::Symbol* each : graph.defined_symbols()) {
      if (each->getScope() != jitlink::Scope::Local)
        outcome_.functions[*each->getName()] = each->getAddress();
    }
    return llvm::Error::success();
  }

  void notifyFailed(llvm::Error error) override { outcome_.error = toString(std::move(error)); }
  void notifyFinalized(Memory::FinalizedAlloc /*none*/) override {}

 private:
  Image& image_;
  Outcome& outcome_;
};

}  // namespace

Linker::Loaded Linker::load(const std::vector<std::string>& objects, const char* symbol) {
  Outcome outcome;
  auto code = std::make_shared<std::vector<cpu::Pages>>();
  for (const std::string& object : objects) {
    Image image(pool_);
    run_llvm([&] {
      // The names outlive the graph, which JITLink destroys while `lookup` still holds some.
      const auto names = std::make_shared<llvm::orc::SymbolStringPool>();
      auto graph = jitlink::createLinkGraphFromELFObject_x86_64({object, "kernel"}, names);
      if (!graph) throw InternalError(toString(graph.takeError()));
      jitlink::link_ELF_x86_64(std::move(*graph), std::make_unique<Link>(image, outcome));
    });
    if (image.refusal) std::rethrow_exception(image.refusal);
    if (!outcome.error.empty()) throw InternalError(outcome.error);
    code->push_back(image.install());
  }
  expect(outcome.functions.contains(symbol), "an object defines the entry");
  return {outcome.functions.at(symbol).toPtr<void*>(), std::move(code)};
}

}  // namespace taichi_lite::codegen::x64
