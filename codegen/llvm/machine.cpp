#include "taichi_lite/codegen/llvm/machine.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "taichi_lite/codegen/llvm/long_functions.h"
#include "taichi_lite/codegen/llvm/signed_zeros.h"
#include "taichi_lite/codegen/llvm/stop_polls.h"
#include "taichi_lite/codegen/llvm/x86_fences.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen {
namespace {

// The IR arrives inlined, folded and vectorised, so a short pipeline does what O2 would.
// InstCombine is kept from vector code: it narrows masks to i1, which costs packs and shifts.
constexpr const char* vector_pipeline =
    "sroa,early-cse<memssa>,simplifycfg,loop-mssa(loop-rotate,licm),loop(loop-unroll-full),"
    "early-cse<memssa>,simplifycfg,adce";
constexpr const char* scalar_pipeline =
    "sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),loop(indvars,loop-unroll-full),sroa,gvn,"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce";

// Serial loops are left to LLVM's own vectoriser.
constexpr const char* serial_loop_passes =
    ",loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg";

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    llvm::FunctionPassManager passes;
    std::string pipeline =
        function.hasFnAttribute(vectorized_attribute) ? vector_pipeline : scalar_pipeline;
    if (function.hasFnAttribute(serial_loops_attribute)) pipeline += serial_loop_passes;
    if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) {
      throw InternalError(toString(std::move(error)));
    }
    passes.run(function, functions);
    if (machine.getTargetTriple().isNVPTX()) preserve_signed_zeros(function);
    if (machine.getTargetTriple().isX86()) add_x86_fences(function, *machine.getMCSubtargetInfo());
    if (function.hasFnAttribute(stop_flag_attribute)) {
      add_stop_polls(function, functions.getResult<llvm::LoopAnalysis>(function),
                     functions.getResult<llvm::ScalarEvolutionAnalysis>(function));
    }
  }
}

// The module as it reaches LLVM states all that the code means, layouts and the kernel ABI
// included, so no change to the IR, a pass or an option can be forgotten here.
DiskCache::Key key_for(const llvm::Module& module, const llvm::TargetMachine& machine,
                       Output output) {
  std::string description;
  llvm::raw_string_ostream stream(description);
  stream << LLVM_VERSION_STRING << ' ' << TAICHI_LITE_TRANSLATOR_ID << ' ' << machine.getTargetCPU()
         << ' ' << machine.getTargetFeatureString() << ' ' << static_cast<int>(output) << ' ';
  llvm::WriteBitcodeToFile(module, stream);
  return DiskCache::Key(description);
}

}  // namespace

Machine::Machine(const std::string& triple, const std::string& processor,
                 const std::string& features, std::optional<DiskCache> cache)
    : cache_(std::move(cache)) {
  prefer_linear_algorithms();
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), problem);
  if (target == nullptr) throw InternalError(problem);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;
  machine_.reset(target->createTargetMachine(llvm::Triple(triple), processor, features, options,
                                             llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                             llvm::CodeGenOptLevel::Default));
}

Machine::~Machine() = default;

bool Machine::has_features(const std::string& features) const {
  return machine_->getMCSubtargetInfo()->checkFeatures(features);
}

std::string Machine::compile(const std::function<void(llvm::Module&)>& fill, Output output) {
  const std::scoped_lock lock(mutex_);
  llvm::LLVMContext context;
  context.setDiscardValueNames(output == Output::object);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
  fill(module);
  if (!cache_) return translate(module, output);
  const DiskCache::Key key = key_for(module, *machine_, output);
  if (std::optional<std::string> code = cache_->find(key)) return std::move(*code);
  std::string code = translate(module, output);
  cache_->store(key, code);
  return code;
}

std::string Machine::translate(llvm::Module& module, Output output) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  // LLVM may end the process on a malformed module.
  if (llvm::verifyModule(module, &stream)) throw InternalError(bytes.str());
  optimize(module, *machine_);
  if (output == Output::llvm_ir) {
    module.print(stream, nullptr);
  } else {
    // The driver reads PTX, and no label there has an address.
    if (machine_->getTargetTriple().isX86()) {
      for (llvm::Function& function : module) split_long_blocks(function);
    }
    // The text of an assembly listing is complete once the passes are gone.
    llvm::legacy::PassManager passes;
    const auto kind = output == Output::object ? llvm::CodeGenFileType::ObjectFile
                                               : llvm::CodeGenFileType::AssemblyFile;
    expect(!machine_->addPassesToEmitFile(passes, stream, nullptr, kind),
           "the target can write this output");
    passes.run(module);
  }
  return std::string(bytes);
}

}  // namespace taichi_lite::codegen
