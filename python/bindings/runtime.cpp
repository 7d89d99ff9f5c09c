#include "runtime.h"

#include <string>
#include <utility>

#include "bindings.h"
#include "gil.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"

namespace taichi_lite::python {
namespace {

// Looks the stream up each time, since notebooks and test runners replace it.
void print_to_python(std::string_view text) {
  const py::gil_scoped_acquire gil;
  const auto stream = py::reinterpret_borrow<py::object>(PySys_GetObject("stdout"));
  if (!stream || stream.is_none()) return;
  stream.attr("write")(py::bytes(text).attr("decode")("utf-8", "replace"));
}

Runtime create_cpu_runtime(std::uint64_t random_seed, int max_threads, bool check_bounds, int lanes,
                           std::string target) {
  const std::shared_ptr<Device> device = cpu::CpuDevice::create(
      {.random_seed = random_seed, .max_threads = max_threads, .print = print_to_python});
  return {device,
          codegen::Compiler::create(
              device, {.check_bounds = check_bounds, .lanes = lanes, .cpu = std::move(target)})};
}

}  // namespace

void bind_runtime(py::module_& module) {
  using namespace py::literals;
  py::class_<Allocation, std::shared_ptr<Allocation>>(module, "Allocation")
      .def_property_readonly("bytes", &Allocation::bytes);

  py::class_<Runtime>(module, "Runtime")
      .def_static("cpu", create_cpu_runtime, "random_seed"_a, "max_threads"_a, "check_bounds"_a,
                  "lanes"_a, "target"_a)
      .def("allocate", [](const Runtime& runtime,
                          std::int64_t bytes) { return runtime.device->allocate(bytes); })
      .def("synchronize", [](const Runtime& runtime) {
        const GilReleased released;
        runtime.device->synchronize();
      });
}

}  // namespace taichi_lite::python
