#include "taichi_lite/codegen/dsl/jit.h"

#include <algorithm>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"
#include "taichi_lite/runtime/launch_graph.h"

namespace taichi_lite::dsl {
namespace {

std::shared_ptr<Device> open_device(Arch arch, const DeviceOptions& options) {
  if (arch == Arch::cuda) return cuda::CudaDevice::create(options);
  return cpu::CpuDevice::create(options);
}

// The graph as a kernel with no body. An array's extents must suit its narrowest indices.
detail::Definition definition_of(const Graph& graph, const Signature& signature) {
  detail::Definition whole{ir::Kernel{signature}};
  whole.parameters.resize(signature.parameters.size());
  for (const auto& [kernel, arguments] : graph.outline().dispatches) {
    const auto& used = detail::Access::handle(graph.kernels()[static_cast<std::size_t>(kernel)]);
    for (std::size_t position = 0; position < arguments.size(); ++position) {
      if (arguments[position] < 0) continue;  // a temporary
      auto& type = whole.parameters[static_cast<std::size_t>(arguments[position])];
      if (!type || type->index == DType::i64) type = used->parameters[position];
    }
  }
  return whole;
}

}  // namespace

struct Jit::Backend {
  Backend(const std::shared_ptr<Device>& given, CompileOptions options)
      : device(given),
        compiler(codegen::Compiler::create(given, std::move(options))),
        stager(given) {}

  std::shared_ptr<Device> device;
  std::shared_ptr<codegen::Compiler> compiler;
  Stager stager;
  bool in_order = false;

  [[nodiscard]] ir::Kernel prepared(ir::Kernel traced) const {
    if (in_order && traced.iterations == ir::Iterations::unordered) {
      traced.iterations = ir::Iterations::in_order;
    }
    return traced;
  }
  Stager* stager_if_needed() { return device->arch() == Arch::x64 ? nullptr : &stager; }
};

struct DynamicFunction::State {
  State(std::shared_ptr<Jit::Backend> owner, std::shared_ptr<const detail::Definition> given)
      : backend(std::move(owner)),
        definition(std::move(given)),
        kernel(backend->compiler, backend->prepared(definition->traced)) {}

  std::shared_ptr<Jit::Backend> backend;
  std::shared_ptr<const detail::Definition> definition;
  codegen::JitKernel kernel;
};

std::vector<Constant> DynamicFunction::operator()(std::span<const Argument> arguments,
                                                  detail::Where where) const {
  Jit::Backend& backend = *state_->backend;
  codegen::JitKernel& kernel = state_->kernel;
  const Signature& signature = kernel.signature();
  std::vector<Slot> results(static_cast<std::size_t>(signature.result_slots));
  try {
    ArgumentBinder binder(signature, backend.stager_if_needed());
    detail::bind_arguments(binder, *state_->definition, *backend.device, arguments);
    binder.stage();
    binder.launch(kernel.executable(binder.variant()), results);
  } catch (const Error& error) {
    throw detail::placed(error, detail::location_of(where));
  }
  return detail::unpack(signature, results);
}

struct GraphFunction::State {
  State(std::shared_ptr<Jit::Backend> owner, const Graph& source, std::vector<GraphKernel> kernels)
      : backend(std::move(owner)),
        graph(source.outline(), std::move(kernels), backend->device),
        definition(definition_of(source, graph.signature())) {}

  std::shared_ptr<Jit::Backend> backend;
  LaunchGraph graph;
  detail::Definition definition;
};

void GraphFunction::operator()(std::span<const NamedArgument> arguments,
                               detail::Where where) const {
  Jit::Backend& backend = *state_->backend;
  const Signature& signature = state_->graph.signature();
  std::vector<std::string_view> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), &NamedArgument::name);
  try {
    std::vector<Argument> ordered;
    ordered.reserve(arguments.size());
    for (const std::size_t position : positions_in(names, signature)) {
      ordered.push_back(arguments[position].value);
    }
    ArgumentBinder binder(signature, backend.stager_if_needed());
    detail::bind_arguments(binder, state_->definition, *backend.device, ordered);
    binder.stage();
    binder.launch(state_->graph, {});
  } catch (const Error& error) {
    throw detail::placed(error, detail::location_of(where));
  }
}

Jit::Jit(Arch arch, const DeviceOptions& device_options, const CompileOptions& options)
    : Jit(open_device(arch, device_options), options) {
  backend_->in_order = device_options.max_threads == 1 && options.lanes == 0;
}

Jit::Jit(std::shared_ptr<Device> device, CompileOptions options) {
  if (!device) throw Error(ErrorKind::argument, "a Jit needs a device");
  backend_ = std::make_shared<Backend>(device, std::move(options));
}

const std::shared_ptr<Device>& Jit::device() const { return backend_->device; }

const std::shared_ptr<codegen::Compiler>& Jit::compiler() const { return backend_->compiler; }

DynamicFunction Jit::compile(const DynamicKernel& kernel) const {
  const auto& definition = detail::Access::handle(kernel);
  if (definition->device && definition->device != device()) {
    throw Error(ErrorKind::argument,
                concatenate("the kernel ", kernel.name(), " uses a tree on another device"));
  }
  return DynamicFunction(std::make_shared<DynamicFunction::State>(backend_, definition));
}

GraphFunction Jit::compile(const Graph& graph) const {
  std::vector<GraphKernel> kernels;
  for (const DynamicKernel& kernel : graph.kernels()) {
    const auto state = compile(kernel).state_;
    const auto code_for = [state](std::span<const Slot> slots) -> Executable& {
      return state->kernel.executable(jit_variant_for(state->kernel.signature(), slots));
    };
    kernels.push_back({&state->kernel.signature(), state->definition->memory, code_for});
  }
  return GraphFunction(std::make_shared<GraphFunction::State>(backend_, graph, std::move(kernels)));
}

}  // namespace taichi_lite::dsl
