// Saves modules, and loads them so that their kernels are called as any other is.

#include <pybind11/stl.h>

#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "gil.h"
#include "launcher.h"
#include "level_caster.h"
#include "taichi_lite/codegen/aot/exporter.h"
#include "taichi_lite/passes/pipeline.h"
#include "taichi_lite/runtime/module/loaded_module.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::python {
namespace {

class SavedExecutable final : public Executable {
 public:
  explicit SavedExecutable(std::shared_ptr<aot::LoadedKernel> kernel)
      : kernel_(std::move(kernel)) {}

  void launch(std::span<const Slot> arguments, std::span<Slot> results) override {
    kernel_->executable(arguments).launch(arguments, results);
  }

 private:
  std::shared_ptr<aot::LoadedKernel> kernel_;
};

// Stands where a Specialisation expects a compiler, and hands out the module's code.
class SavedCode final : public codegen::Compiler {
 public:
  explicit SavedCode(std::shared_ptr<aot::LoadedKernel> kernel) : kernel_(std::move(kernel)) {}

  std::unique_ptr<Executable> compile(const ir::Kernel& /*traced*/, Variant /*variant*/) override {
    return std::make_unique<SavedExecutable>(kernel_);
  }
  [[nodiscard]] std::vector<passes::Pass> pipeline(const ir::Kernel& /*traced*/,
                                                   Variant /*variant*/) const override {
    throw no_source();
  }

 private:
  std::string list_code(const ir::Kernel& /*lowered*/, Variant /*variant*/,
                        bool /*as_assembly*/) override {
    throw no_source();
  }
  static Error no_source() {
    return {ErrorKind::argument, "a kernel from a saved module has no IR to inspect"};
  }

  std::shared_ptr<aot::LoadedKernel> kernel_;
};

py::tuple sizes_of(Shape shape) {
  std::vector sizes = {shape.rows, shape.columns};
  sizes.resize(static_cast<std::size_t>(shape.rank));
  return py::cast(sizes);
}

// Each is its number, name, dtype code and element shape, and its rank or None for a value.
py::list parameters_of(const aot::LoadedKernel& kernel) {
  py::list parameters;
  int number = 0;
  for (const Parameter& parameter : kernel.signature().parameters) {
    if (parameter.kind != Parameter::Kind::memory) {
      const bool is_array = parameter.kind == Parameter::Kind::array;
      parameters.append(py::make_tuple(number, parameter.name, static_cast<int>(parameter.dtype),
                                       sizes_of(parameter.shape),
                                       is_array ? std::optional(parameter.rank) : std::nullopt));
    }
    ++number;
  }
  return parameters;
}

py::list results_of(const aot::LoadedKernel& kernel) {
  py::list results;
  for (const Result& result : kernel.signature().results) {
    results.append(py::make_tuple(static_cast<int>(result.dtype), sizes_of(result.shape)));
  }
  return results;
}

std::shared_ptr<Specialisation> specialise(const std::shared_ptr<aot::LoadedKernel>& kernel,
                                           Runtime runtime,
                                           std::vector<std::optional<int>> parameters,
                                           py::object rebuild) {
  runtime.compiler = std::make_shared<SavedCode>(kernel);
  auto specialisation =
      std::make_shared<Specialisation>(runtime, ir::Kernel{kernel->signature()},
                                       std::move(parameters), kernel->memory(), std::move(rebuild));
  specialisation->find_code_with(
      [kernel](std::span<const Slot> slots) -> Executable& { return kernel->executable(slots); });
  return specialisation;
}

// It mirrors Python's `FieldStorage`, with a code for the dtype.
py::tuple describe_field(const std::string& name, const FieldView& field) {
  py::list components;
  py::list packings;
  for (const auto& [memory, placement] : field.components) {
    std::int64_t bytes = memory->bytes();
    py::object sparse_column = py::none();
    if (field.is_sparse()) {
      const auto& [tree, number] = field.sparse[components.size()];
      const sparse::Column& column = tree->layout().column(number);
      bytes = tree->layout().most_items(column) * column.item_bytes;
      sparse_column = py::make_tuple(tree, number, column.node);
    }
    if (field.packed) {
      const auto& [words, packing] = field.packed->components[components.size()];
      packings.append(py::make_tuple(describe_field("", words), packing.word, packing.member));
    }
    components.append(py::make_tuple(memory, bytes, placement.offset,
                                     py::tuple(py::cast(placement.levels)), sparse_column));
  }
  return py::make_tuple(name, static_cast<int>(field.dtype), sizes_of(field.element), field.extents,
                        field.origin, components, packings);
}

py::list fields_of(const aot::LoadedModule& module) {
  py::list fields;
  for (const FieldView& field : module.fields)
    fields.append(describe_field(module.field_names[fields.size()], field));
  return fields;
}

// Fields of unsigned words that together cover the tree's data, since not all of it has a name.
std::vector<FieldView> words_of(const std::shared_ptr<sparse::Tree>& tree) {
  const sparse::SparseLayout& layout = tree->layout();
  std::vector<FieldView> views;
  for (int number = 0; number < std::ssize(layout.columns()); ++number) {
    const sparse::Column& column = layout.column(number);
    if (column.role != sparse::Role::data) continue;
    const std::int64_t size = std::gcd(column.item_bytes, 8);
    const std::vector<std::int64_t> extents = sparse::index_extents(layout, column.node);
    const Level items{.extent = layout.most_items(column), .stride = column.item_bytes};
    for (std::int64_t offset = 0; offset < column.item_bytes; offset += size) {
      views.push_back({.device = {tree, &tree->device()},
                       .dtype = unsigned_integer(static_cast<int>(8 * size)),
                       .extents = extents,
                       .origin = std::vector<std::int64_t>(extents.size()),
                       .components = {{{tree, &tree->column(number)}, {offset, {items}}}},
                       .sparse = {{tree, number}}});
    }
  }
  return views;
}

}  // namespace

void bind_aot(py::module_& module) {
  py::class_<aot::KernelSource>(module, "KernelSource")
      .def(py::init([](const Runtime& runtime, const ir::Kernel& traced, const ir::Kernel* wide,
                       BoundMemory memory, std::string metadata, std::vector<FieldView> looped,
                       std::vector<std::string> parameter_names,
                       std::vector<std::string> result_names) {
        return aot::KernelSource{traced,
                                 wide ? std::optional(*wide) : std::nullopt,
                                 std::move(memory),
                                 std::move(metadata),
                                 runtime.device,
                                 std::move(looped),
                                 std::move(parameter_names),
                                 std::move(result_names)};
      }));

  // Compiling under the GIL keeps a fork from catching LLVM with its locks held.
  py::class_<aot::Exporter>(module, "Exporter")
      .def(py::init([](bool cuda, bool check_bounds, int lanes, std::int64_t stack_limit) {
        return aot::Exporter(
            cuda ? Arch::cuda : Arch::x64,
            {.check_bounds = check_bounds, .lanes = lanes, .cuda_stack_limit = stack_limit});
      }))
      .def("add_kernel", &aot::Exporter::add_kernel)
      .def("add_graph",
           [](aot::Exporter& exporter, const GraphOutline& outline,
              const std::vector<aot::KernelSource>& kernels) {
             exporter.add_graph(outline, kernels);
           })
      .def("add_field", &aot::Exporter::add_field)
      .def("save", [](const aot::Exporter& exporter, const std::string& path) {
        // Reading a field waits for the kernels of other threads, which take the GIL to print.
        const GilReleased released;
        exporter.save(path);
      });

  py::class_<aot::LoadedKernel, std::shared_ptr<aot::LoadedKernel>>(module, "SavedKernel")
      .def("name", [](const aot::LoadedKernel& kernel) { return kernel.signature().name; })
      .def("metadata", &aot::LoadedKernel::metadata)
      .def("parameters", parameters_of)
      .def("results", results_of)
      .def("specialise", specialise);

  py::class_<aot::LoadedGraph>(module, "SavedGraph")
      .def_readonly("outline", &aot::LoadedGraph::outline)
      .def_readonly("kernels", &aot::LoadedGraph::kernels);

  py::class_<aot::LoadedModule>(module, "SavedModule")
      .def(py::init([](const Runtime& runtime, const std::string& path, const std::string& cpu) {
        const GilReleased released;
        return aot::LoadedModule(path, {runtime.device, cpu});
      }))
      .def_readonly("target", &aot::LoadedModule::target)
      .def("kernels", [](const aot::LoadedModule& loaded) { return loaded.kernels; })
      .def("graphs", [](const aot::LoadedModule& loaded) { return loaded.graphs; })
      .def("fields", fields_of)
      .def_readonly("trees", &aot::LoadedModule::trees)
      .def_static("words_of", words_of)
      .def_static("highest_sparse_nodes", &aot::highest_sparse_nodes);
}

}  // namespace taichi_lite::python
