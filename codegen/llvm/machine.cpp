#include "taichi_lite/codegen/llvm/machine.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include <utility>

#include "taichi_lite/codegen/llvm/back_end.h"
#include "taichi_lite/codegen/llvm/fatal_errors.h"
#include "taichi_lite/codegen/llvm/flatten_partitions.h"
#include "taichi_lite/codegen/llvm/function_parts.h"
#include "taichi_lite/codegen/llvm/long_functions.h"
#include "taichi_lite/codegen/llvm/ptx_reductions.h"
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

// Where a flag is known on the way to its test, these jump straight to the code that it picks.
constexpr const char* recursion_passes =
    "sroa,early-cse<memssa>,jump-threading,simplifycfg,instcombine<no-verify-fixpoint>,"
    "jump-threading,correlated-propagation,";

// Serial loops are left to LLVM's own vectoriser.
constexpr const char* serial_loop_passes =
    "loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg";

// A GPU issues a thread's instructions in order, so only an unrolled loop has several loads under
// way. NVIDIA's assembler unrolls some loops too, but not those whose counter LLVM has widened.
constexpr const char* gpu_loop_passes =
    "loop-unroll<O2;partial;runtime;no-peeling;no-upperbound>,early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,simplifycfg";

// All of LLVM's objects that one compile changes.
struct Workspace {
  std::unique_ptr<BackEnd> back_end;
  llvm::LLVMContext context;
  llvm::Module module{"kernel", context};
  std::optional<llvm::PassBuilder> builder;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::FunctionPassManager passes;
};

// Only the loop vectoriser may reorder a sum. The back end would regroup any three terms, and two
// of those can overflow where the sum as written does not.
void forbid_reassociation(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (instruction.getOpcode() == llvm::Instruction::FAdd) instruction.setHasAllowReassoc(false);
  }
}

void optimize(Workspace& work) {
  llvm::TargetMachine& machine = work.back_end->machine();
  llvm::FunctionAnalysisManager& functions = work.functions;
  llvm::PassBuilder& builder = work.builder.emplace(&machine);
  builder.registerModuleAnalyses(work.modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(work.loops);
  builder.crossRegisterProxies(work.loops, functions, work.call_graphs, work.modules);
  for (llvm::Function& function : work.module) {
    if (function.isDeclaration() || function.hasOptNone()) continue;
    const auto run = [&](llvm::StringRef passes) {
      work.passes = llvm::FunctionPassManager();
      if (llvm::Error error = builder.parsePassPipeline(work.passes, passes)) {
        throw InternalError(toString(std::move(error)));
      }
      work.passes.run(function, functions);
    };
    std::string pipeline =
        function.hasFnAttribute(vectorized_attribute) ? vector_pipeline : scalar_pipeline;
    if (function.hasFnAttribute(recursion_attribute) &&
        !function.hasFnAttribute(vectorized_attribute))
      pipeline.insert(0, recursion_passes);
    const bool has_serial_loops = function.hasFnAttribute(serial_loops_attribute);
    if (has_serial_loops) keep_long_loops_scalar(functions.getResult<llvm::LoopAnalysis>(function));
    run(pipeline);
    if (has_serial_loops) {
      keep_tangled_loops_scalar(functions.getResult<llvm::LoopAnalysis>(function));
      run(serial_loop_passes);
    }
    if (machine.getTargetTriple().isNVPTX()) run(gpu_loop_passes);
    forbid_reassociation(function);
    if (function.hasFnAttribute(recursion_attribute))
      flatten_partitions(function, functions.getResult<llvm::LoopAnalysis>(function));
    if (machine.getTargetTriple().isNVPTX()) {
      preserve_signed_zeros(function);
      use_reduction_instructions(function);
    }
    if (machine.getTargetTriple().isX86()) add_x86_fences(function, *machine.getMCSubtargetInfo());
    if (function.hasFnAttribute(stop_flag_attribute)) {
      add_stop_polls(function, functions.getResult<llvm::LoopAnalysis>(function),
                     functions.getResult<llvm::ScalarEvolutionAnalysis>(function));
    }
    // The analyses describe the function as it was before these last changes.
    functions.clear(function, function.getName());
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

std::string translate(Workspace& work, Output output) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  // LLVM may crash on a malformed module.
  if (llvm::verifyModule(work.module, &stream)) throw InternalError(text);
  const bool is_x86 = work.module.getTargetTriple().isX86();
  if (is_x86) split_into_parts(work.module);
  optimize(work);
  if (output == Output::llvm_ir) {
    work.module.print(stream, nullptr);
    return text;
  }
  // The driver reads PTX, and no label there has an address.
  if (is_x86) {
    for (llvm::Function& function : work.module) split_long_blocks(function);
  }
  return output == Output::object ? work.back_end->object_of(work.module)
                                  : work.back_end->assembly_of(work.module);
}

}  // namespace

Machine::Machine(std::string triple, std::string processor, std::string features,
                 std::optional<DiskCache> cache)
    : triple_(std::move(triple)),
      processor_(std::move(processor)),
      features_(std::move(features)),
      cache_(std::move(cache)) {
  tune_back_end();
  const llvm::Triple parsed(triple_);
  subtarget_.reset(find_target(parsed).createMCSubtargetInfo(parsed, processor_, features_));
}

Machine::~Machine() = default;

bool Machine::has_features(const std::string& features) const {
  return subtarget_->checkFeatures(features);
}

std::unique_ptr<BackEnd> Machine::take_back_end() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<BackEnd> back_end = std::move(idle_.back());
    idle_.pop_back();
    return back_end;
  }
  return std::make_unique<BackEnd>(llvm::Triple(triple_), processor_, features_);
}

std::string Machine::compile(const std::function<void(llvm::Module&)>& fill, Output output) {
  std::string code;
  run_llvm([&] {
    // An exception leaks the workspace, since destroying half-changed objects could crash.
    auto* work = new Workspace;
    work->back_end = take_back_end();
    const llvm::TargetMachine& machine = work->back_end->machine();
    throw_on_diagnostics(work->context);
    work->context.setDiscardValueNames(output == Output::object);
    work->module.setTargetTriple(machine.getTargetTriple());
    work->module.setDataLayout(machine.createDataLayout());
    fill(work->module);
    const DiskCache::Key key = key_for(work->module, machine, output);
    const auto translate_unless_in = [&](auto& cache) {
      std::optional<std::string> found = cache.find(key);
      code = found ? std::move(*found) : translate(*work, output);
      if (!found) cache.store(key, code);
    };
    cache_ ? translate_unless_in(*cache_) : translate_unless_in(recent_);
    std::unique_ptr<BackEnd> back_end = std::move(work->back_end);
    delete work;
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(back_end));
  });
  return code;
}

}  // namespace taichi_lite::codegen
