#include "taichi_lite/codegen/jit.h"

#include <span>
#include <utility>

#include "taichi_lite/analysis/overwritten_arrays.h"
#include "taichi_lite/codegen/nvptx/cuda_compiler.h"
#include "taichi_lite/codegen/x64/cpu_compiler.h"
#include "taichi_lite/ir/printer.h"
#include "taichi_lite/passes/pipeline.h"
#include "taichi_lite/runtime/cpu/stack.h"

namespace taichi_lite::codegen {

std::shared_ptr<Compiler> Compiler::create(std::shared_ptr<Device> device, CompileOptions options) {
  if (device->arch() == Arch::cuda) {
    const bool checks_bounds = options.check_bounds;
    std::shared_ptr<Compiler> compiler = nvptx::create_compiler(
        std::static_pointer_cast<cuda::CudaDevice>(std::move(device)), std::move(options));
    compiler->may_skip_uploads_ = !checks_bounds;
    return compiler;
  }
  return x64::create_compiler(std::static_pointer_cast<cpu::CpuDevice>(std::move(device)),
                              std::move(options));
}

ir::Kernel Compiler::lower(const ir::Kernel& traced, Variant variant) const {
  std::vector<passes::Pass> timed = pipeline(traced, variant);
  for (passes::Pass& pass : timed) {
    pass.apply = [&, apply = std::move(pass.apply)](ir::Kernel& kernel) {
      const CompileTimes::Timer timer(times_, traced.signature.name, pass.name);
      apply(kernel);
    };
  }
  return passes::run(traced, timed);
}

void Compiler::annotate(ir::Kernel& traced) const {
  if (may_skip_uploads_)
    cpu::run_on_large_stack([&] { analysis::mark_overwritten_arrays(traced); });
}

std::string Compiler::list(const ir::Kernel& traced, Variant variant, Listing listing) {
  return cpu::on_large_stack([&] {
    if (listing == Listing::traced_ir) return ir::to_text(traced);
    const ir::Kernel lowered = lower(traced, variant);
    if (listing == Listing::lowered_ir) return ir::to_text(lowered);
    return list_code(lowered, variant, listing == Listing::assembly);
  });
}

JitKernel::JitKernel(std::shared_ptr<Compiler> compiler, ir::Kernel traced)
    : compiler_(std::move(compiler)), traced_(std::move(traced)) {
  compiler_->annotate(traced_);
}

Executable* JitKernel::for_short_rows(Variant variant) {
  const auto find_among = [&](std::size_t count) -> Executable* {
    for (const auto& [known, code] : std::span(shapes_).first(count)) {
      if (known == variant) return code.get();
    }
    return nullptr;
  };
  std::size_t count = shape_count_.load(std::memory_order_acquire);
  if (Executable* found = find_among(count); found != nullptr || count == most_shapes) return found;
  const std::scoped_lock lock(mutex_);
  count = shape_count_.load(std::memory_order_relaxed);
  if (Executable* found = find_among(count); found != nullptr || count == most_shapes) return found;
  shapes_[count] = {variant,
                    cpu::on_large_stack([&] { return compiler_->compile(traced_, variant); })};
  shape_count_.store(count + 1, std::memory_order_release);
  return shapes_[count].second.get();
}

Executable& JitKernel::executable(Variant variant) {
  if (variant.short_rows != 0) {
    if (Executable* code = for_short_rows(variant)) return *code;
    variant.short_rows = 0;
  }
  const auto number = static_cast<std::size_t>(variant.number());
  if (Executable* ready = ready_[number].load(std::memory_order_acquire)) return *ready;
  const std::scoped_lock lock(mutex_);
  if (!owned_[number]) {
    owned_[number] = cpu::on_large_stack([&] { return compiler_->compile(traced_, variant); });
    ready_[number].store(owned_[number].get(), std::memory_order_release);
  }
  return *owned_[number];
}

}  // namespace taichi_lite::codegen
