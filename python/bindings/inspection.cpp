// The compiler's view of one call of a kernel, for ti.inspect.

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bindings.h"
#include "launcher.h"
#include "taichi_lite/codegen/x64/cpu_compiler.h"
#include "taichi_lite/ir/printer.h"
#include "taichi_lite/passes/pipeline.h"
#include "taichi_lite/runtime/cpu/stack.h"

namespace taichi_lite::python {
namespace {

struct Compilation {
  std::shared_ptr<Specialisation> specialisation;
  Variant variant;
};

// `objects` ends with the values of `keywords`.
Compilation resolve(const py::object& kernel, const py::tuple& objects, const py::tuple& keywords) {
  auto [specialisation, variant] = kernel.attr("launcher")
                                       .cast<Launcher&>()
                                       .resolve({kernel, PySequence_Fast_ITEMS(objects.ptr()),
                                                 objects.size() - keywords.size(), keywords.ptr()});
  return {std::move(specialisation), variant};
}

std::string listing(const Compilation& compilation, codegen::Listing form) {
  const codegen::JitKernel& kernel = compilation.specialisation->kernel();
  return kernel.compiler().list(kernel.traced(), compilation.variant, form);
}

std::vector<passes::Pass> pipeline(const Compilation& compilation) {
  const codegen::JitKernel& kernel = compilation.specialisation->kernel();
  return kernel.compiler().pipeline(kernel.traced(), compilation.variant);
}

// For each pass: its name, whether it runs, and when it does.
py::list describe_passes(const Compilation& compilation) {
  py::list described;
  for (const passes::Pass& pass : pipeline(compilation)) {
    described.append(py::make_tuple(pass.name, pass.condition.holds, pass.condition.description));
  }
  return described;
}

// No later pass runs, so this also works for a kernel that one of those refuses.
std::string ir_after(const Compilation& compilation, std::string_view name) {
  const std::vector<passes::Pass> all = pipeline(compilation);
  const auto last = std::ranges::find(all, name, &passes::Pass::name);
  if (last == all.end()) throw py::key_error(std::string(name));
  const ir::Kernel& traced = compilation.specialisation->kernel().traced();
  return cpu::on_large_stack(
      [&] { return ir::to_text(passes::run(traced, std::span(all.begin(), last + 1))); });
}

std::string_view name(ir::AtomicLowering lowering) {
  switch (lowering) {
    case ir::AtomicLowering::plain: return "plain";
    case ir::AtomicLowering::register_reduction: return "register_reduction";
    case ir::AtomicLowering::thread_copy: return "thread_copy";
    case ir::AtomicLowering::hardware: break;
  }
  return "hardware";
}

ir::Kernel lower(const Compilation& compilation) {
  const codegen::JitKernel& kernel = compilation.specialisation->kernel();
  return cpu::on_large_stack(
      [&] { return kernel.compiler().lower(kernel.traced(), compilation.variant); });
}

void append_remarks(py::list& remarks, const ir::Kernel& kernel, const ir::Task& task) {
  for (const auto& [location, text] : task.remarks) {
    const int line = kernel.locations.at(static_cast<std::size_t>(location)).line;
    remarks.append(concatenate("line ", line, ": ", text));
  }
}

py::list serial_remarks(const Compilation& compilation) {
  const ir::Kernel lowered = lower(compilation);
  py::list remarks;
  if (compilation.variant.strided) {
    remarks.append(
        "an array argument is not C-contiguous, so this call runs the slower code for any strides");
  }
  for (const ir::Task& task : lowered.tasks) {
    if (!task.parallel) append_remarks(remarks, lowered, task);
  }
  return remarks;
}

// Why a parallel loop takes its iterations one after another, or nothing if it does not.
std::string order_reason(const ir::Kernel& kernel, const ir::Task& task) {
  if (task.ordered_by) {
    const auto location = static_cast<std::size_t>(task.ordered_by->location);
    return concatenate("its iterations share '", kernel.buffer(task.ordered_by->buffer).name,
                       "', which line ", kernel.locations.at(location).line,
                       " reads and changes without an atomic");
  }
  if (!task.in_order) return "";
  if (task.hints.in_order) return "its derivative depends on the order of its iterations";
  if (kernel.iterations == ir::Iterations::in_order)
    return "its iterations may depend on one another, and cpu_max_num_threads=1 keeps their order";
  return "its iterations multiply one float, whose rounding depends on their order";
}

// Tuples of the fields of `_inspection.Loop` and `_inspection.Atomic`.
py::list loops(const Compilation& compilation) {
  const ir::Kernel lowered = lower(compilation);
  const auto place = [&](int location) -> const SourceLocation& {
    return lowered.locations.at(static_cast<std::size_t>(location));
  };
  py::list loops;
  for (const ir::Task& task : lowered.tasks) {
    if (!task.parallel || task.is_bookkeeping) continue;
    py::list atomics;
    for (const ir::AtomicReport& atomic : task.atomics) {
      atomics.append(py::make_tuple(place(atomic.location).line, atomic.target, ir::name(atomic.op),
                                    name(atomic.lowering), atomic.reason));
    }
    py::list remarks;
    append_remarks(remarks, lowered, task);
    const SourceLocation& at = place(task.location);
    loops.append(py::make_tuple(py::bytes(at.file), at.line, task.lanes, task.lanes_reason, atomics,
                                task.sparse_plan, remarks, order_reason(lowered, task),
                                task.hints.max_threads == 1));
  }
  return loops;
}

}  // namespace

void bind_inspection(py::module_& module) {
  py::class_<Compilation> compilation(module, "Compilation");
  compilation.def_static("of_call", resolve)
      .def(py::init([](std::shared_ptr<Specialisation> specialisation) {
        return Compilation{std::move(specialisation), {}};
      }))
      .def_readonly("specialisation", &Compilation::specialisation)
      .def("loops", loops)
      .def("serial_remarks", serial_remarks)
      .def("passes", describe_passes)
      .def("ir_after", ir_after)
      .def("compile_for_model",
           [](const Compilation& self, const std::string& model, int lanes, bool check_bounds) {
             return codegen::x64::compile_for_model(
                 self.specialisation->kernel().traced(), self.variant,
                 {.check_bounds = check_bounds, .lanes = lanes}, model);
           });
  const auto add_listing = [&](const char* method, codegen::Listing form) {
    compilation.def(method, [form](const Compilation& self) { return listing(self, form); });
  };
  add_listing("ir", codegen::Listing::traced_ir);
  add_listing("lowered_ir", codegen::Listing::lowered_ir);
  add_listing("llvm_ir", codegen::Listing::llvm_ir);
  add_listing("assembly", codegen::Listing::assembly);
}

}  // namespace taichi_lite::python
