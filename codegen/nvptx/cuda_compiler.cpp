#include "taichi_lite/codegen/nvptx/cuda_compiler.h"

#include <utility>

#include "taichi_lite/codegen/nvptx/gpu.h"
#include "taichi_lite/passes/pipeline.h"

namespace taichi_lite::codegen::nvptx {
namespace {

class CudaCompiler : public Compiler {
 public:
  CudaCompiler(std::shared_ptr<cuda::CudaDevice> device, CompileOptions options)
      : device_(std::move(device)),
        options_(std::move(options)),
        gpu_(device_->compute_capability(), DiskCache::open(options_.cache)) {}

  [[nodiscard]] std::vector<passes::Pass> pipeline(const ir::Kernel& traced,
                                                   Variant variant) const override {
    return passes::pipeline(traced, variant, options_, gpu_.target());
  }

  std::unique_ptr<Executable> compile(const ir::Kernel& traced, Variant variant) override {
    const ir::Kernel lowered = lower(traced, variant);
    const CompileTimes::Timer timer(times(), traced.signature.name, "code generation");
    return device_->load(lowered.signature, gpu_.compile(lowered, variant));
  }

 private:
  std::string list_code(const ir::Kernel& lowered, Variant variant, bool as_assembly) override {
    return gpu_.list(lowered, variant, as_assembly ? Output::assembly : Output::llvm_ir);
  }

  std::shared_ptr<cuda::CudaDevice> device_;
  CompileOptions options_;
  Gpu gpu_;
};

}  // namespace

std::shared_ptr<Compiler> create_compiler(std::shared_ptr<cuda::CudaDevice> device,
                                          CompileOptions options) {
  return std::make_shared<CudaCompiler>(std::move(device), std::move(options));
}

}  // namespace taichi_lite::codegen::nvptx
