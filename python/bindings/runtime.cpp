#include "runtime.h"

#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <utility>

#include "bindings.h"
#include "gil.h"
#include "taichi_lite/runtime/cpu/core_count.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"

namespace taichi_lite::python {
namespace {

// Looks the stream up each time, since notebooks and test runners replace it.
void print_to_python(std::string_view text) {
  call_with_gil([&] {
    const auto stream = py::reinterpret_borrow<py::object>(PySys_GetObject("stdout"));
    if (!stream || stream.is_none()) return;
    stream.attr("write")(py::bytes(text).attr("decode")("utf-8", "replace"));
  });
}

Runtime create_cpu_runtime(std::uint64_t random_seed, int max_threads, bool check_bounds, int lanes,
                           std::string target, const CacheOptions& cache) {
  const std::shared_ptr<Device> device = cpu::CpuDevice::create(
      {.random_seed = random_seed, .max_threads = max_threads, .print = print_to_python});
  return {device, codegen::Compiler::create(device, {.check_bounds = check_bounds,
                                                     .lanes = lanes,
                                                     .cpu = std::move(target),
                                                     .cache = cache})};
}

Runtime create_cuda_runtime(std::uint64_t random_seed, int ordinal, bool check_bounds,
                            const CacheOptions& cache, double spare_gibibytes,
                            double spare_fraction, std::int64_t stack_limit) {
  const std::shared_ptr<Device> device =
      cuda::CudaDevice::create({.random_seed = random_seed, .print = print_to_python}, ordinal,
                               {spare_gibibytes, spare_fraction});
  return {
      device,
      codegen::Compiler::create(
          device, {.check_bounds = check_bounds, .cache = cache, .cuda_stack_limit = stack_limit}),
      std::make_shared<Stager>(device)};
}

std::optional<std::string> cuda_unusable_because(int ordinal) {
  try {
    cuda::CudaDevice::create({}, ordinal);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::string device_name(const Runtime& runtime) {
  if (const auto* gpu = dynamic_cast<const cuda::CudaDevice*>(runtime.device.get())) {
    return concatenate(gpu->name(), " (sm_", gpu->compute_capability(), ")");
  }
  const auto& processor = dynamic_cast<const cpu::CpuDevice&>(*runtime.device);
  return concatenate("CPU (", processor.thread_count(), " threads)");
}

// Of the host. A GPU's launches take one.
int thread_count(const Runtime& runtime) {
  const auto* processor = dynamic_cast<const cpu::CpuDevice*>(runtime.device.get());
  return processor != nullptr ? processor->thread_count() : 1;
}

LaunchSeeds& seeds_of(const Runtime& runtime) {
  if (auto* gpu = dynamic_cast<cuda::CudaDevice*>(runtime.device.get())) return gpu->seeds();
  return dynamic_cast<cpu::CpuDevice&>(*runtime.device).seeds();
}

py::object call_in_context(const Runtime& runtime, const py::function& work) {
  const auto* gpu = dynamic_cast<const cuda::CudaDevice*>(runtime.device.get());
  if (gpu == nullptr) return work();
  py::object result;
  gpu->call_in_context([&] { result = work(); });
  return result;
}

void precede(const Runtime& runtime, cuda::Stream stream) {
  const GilReleased released;
  dynamic_cast<cuda::CudaDevice&>(*runtime.device).precede(stream);
}

py::list compile_times(const Runtime& runtime) {
  py::list rows;
  for (const auto& [key, total] : runtime.compiler->times().totals()) {
    rows.append(py::make_tuple(key.first, key.second, total.count, total.seconds));
  }
  return rows;
}

}  // namespace

void bind_runtime(py::module_& module) {
  using namespace py::literals;
  py::class_<Allocation, std::shared_ptr<Allocation>>(module, "Allocation")
      .def_property_readonly("bytes", &Allocation::bytes);

  py::class_<CacheOptions>(module, "CacheOptions").def(py::init<bool, std::string, std::int64_t>());

  py::class_<Runtime>(module, "Runtime")
      .def_static("cpu", create_cpu_runtime, "random_seed"_a, "max_threads"_a, "check_bounds"_a,
                  "lanes"_a, "target"_a, "cache"_a)
      .def_static("cuda", create_cuda_runtime, "random_seed"_a, "ordinal"_a, "check_bounds"_a,
                  "cache"_a, "spare_gibibytes"_a, "spare_fraction"_a, "stack_limit"_a)
      .def_static("cuda_unusable_because", cuda_unusable_because)
      .def_static("quota_cores", [] { return cpu::quota_cores("/"); })
      .def_property_readonly("device_name", device_name)
      .def_property_readonly("thread_count", thread_count)
      .def_property(
          "random_state", [](const Runtime& runtime) { return seeds_of(runtime).state(); },
          [](const Runtime& runtime, std::uint64_t state) { seeds_of(runtime).restart(state); })
      .def("add_compile_time", [](const Runtime& runtime, const codegen::CompileTimes::Key& key,
                                  double seconds) { runtime.compiler->times().add(key, seconds); })
      .def("compile_times", compile_times)
      .def("clear_compile_times", [](const Runtime& runtime) { runtime.compiler->times().clear(); })
      .def("allocate", [](const Runtime& runtime,
                          std::int64_t bytes) { return runtime.device->allocate(bytes); })
      .def("call_in_context", call_in_context)
      .def("precede", precede)
      .def("synchronize", [](const Runtime& runtime) {
        const GilReleased released;
        runtime.device->synchronize();
      });
}

}  // namespace taichi_lite::python
