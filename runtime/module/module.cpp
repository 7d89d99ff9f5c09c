#include "taichi_lite/runtime/module/module.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory_resource>

#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/module/loaded_module.h"
#include "taichi_lite/runtime/module/prototype.h"
#include "taichi_lite/runtime/module/targets.h"
#include "taichi_lite/runtime/module/view_checks.h"

namespace taichi_lite::aot {
namespace {

std::size_t position_of(std::string_view name, const std::vector<std::string>& names,
                        std::string_view kind) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  throw Error(ErrorKind::argument, concatenate("the module has no ", kind, " named '", name,
                                               "'; it has ", list_names(names)));
}

void refuse_if(const std::string& problem, const auto&... subject) {
  if (!problem.empty()) throw Error(ErrorKind::argument, concatenate(subject..., " ", problem));
}

// One scalar of a value, counted row by row.
std::byte* scalar_of(const View& view, Shape shape, int scalar) {
  std::int64_t offset = shape.rank > 0 ? scalar / shape.columns * view.strides[0] : 0;
  if (shape.rank > 1) offset += scalar % shape.columns * view.strides[1];
  return static_cast<std::byte*>(view.data) + (offset * byte_size(view.dtype));
}

void read_value(const View& view, Shape shape, std::span<Slot> slots) {
  for (int scalar = 0; scalar < shape.count(); ++scalar) {
    Slot& slot = slots[static_cast<std::size_t>(scalar)];
    std::memcpy(&slot, scalar_of(view, shape, scalar),
                static_cast<std::size_t>(byte_size(view.dtype)));
    if (view.dtype == DType::u1) slot = slot != 0 ? 1 : 0;
  }
}

void check_call(const Kernel& kernel, std::span<const View> arguments,
                std::span<const View> outputs) {
  const std::span<const Parameter> parameters = kernel.parameters();
  const std::span<const Result> results = kernel.results();
  if (arguments.size() != parameters.size()) {
    throw Error(ErrorKind::argument, concatenate(kernel.name(), "() takes ", parameters.size(),
                                                 " argument(s) but got ", arguments.size()));
  }
  if (!outputs.empty() && outputs.size() != results.size()) {
    throw Error(ErrorKind::argument, concatenate(kernel.name(), "() gives ", results.size(),
                                                 " result(s), not ", outputs.size()));
  }
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const Parameter& parameter = parameters[index];
    refuse_if(parameter.kind == Parameter::Kind::array
                  ? array_problem(arguments[index], parameter)
                  : value_problem(arguments[index], parameter.dtype, parameter.shape, false),
              "argument '", parameter.name, "' of ", kernel.name(), "()");
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    refuse_if(value_problem(outputs[index], results[index].dtype, results[index].shape, true),
              "result ", index, " of ", kernel.name(), "()");
  }
}

}  // namespace

const std::string& Kernel::name() const { return loaded_->signature().name; }
std::span<const Parameter> Kernel::parameters() const { return loaded_->passed_parameters(); }
std::span<const Result> Kernel::results() const { return loaded_->signature().results; }

void Kernel::call(std::span<const View> arguments, std::span<const View> outputs) const {
  check_call(*this, arguments, outputs);
  const Signature& signature = loaded_->signature();
  // A call of ordinary size allocates nothing.
  alignas(Slot) std::array<std::byte, 2048> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  ArgumentBinder binder(signature, loaded_->stager(), &memory);
  auto view = arguments.begin();
  int number = 0;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.kind == Parameter::Kind::value) {
      read_value(*view++, parameter.shape, binder.value_slots(number));
    } else if (parameter.kind == Parameter::Kind::array) {
      binder.bind_array(number, argument_of(*view++));
    }
    ++number;
  }
  binder.bind_memory(loaded_->memory());
  binder.stage();
  std::pmr::vector<Slot> returned(static_cast<std::size_t>(signature.result_slots), &memory);
  binder.launch(loaded_->executable(binder.slots()), returned);

  const Slot* slot = returned.data();
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Result& result = signature.results[index];
    for (int scalar = 0; scalar < result.shape.count(); ++scalar) {
      std::memcpy(scalar_of(outputs[index], result.shape, scalar), slot++,
                  static_cast<std::size_t>(byte_size(result.dtype)));
    }
  }
}

void Graph::run(std::span<const NamedView> arguments) const {
  std::vector<std::string_view> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), &NamedView::name);
  std::vector<View> ordered;
  ordered.reserve(arguments.size());
  for (const std::size_t position : positions_in(names, whole_.loaded_->signature())) {
    ordered.push_back(arguments[position].view);
  }
  whole_.call(ordered);
}

Module Module::load(const std::filesystem::path& directory, const LoadOptions& options) {
  return Module(std::make_shared<LoadedModule>(directory, options));
}

const std::shared_ptr<Device>& Module::device() const { return loaded_->device; }
const std::string& Module::target() const { return loaded_->target; }
const std::vector<std::string>& Module::kernel_names() const { return loaded_->kernel_names; }
const std::vector<std::string>& Module::graph_names() const { return loaded_->graph_names; }
const std::vector<std::string>& Module::field_names() const { return loaded_->field_names; }

Kernel Module::kernel(std::string_view name) const {
  return Kernel(loaded_->kernels[position_of(name, kernel_names(), "kernel")]);
}

Graph Module::graph(std::string_view name) const {
  return Graph(Kernel(loaded_->graphs[position_of(name, graph_names(), "graph")].whole));
}

Kernel Module::declared(std::string_view name, std::string_view prototype) const {
  std::shared_ptr<LoadedKernel> found;
  for (const std::shared_ptr<LoadedKernel>& each : loaded_->kernels) {
    if (each->signature().name == name) found = each;
  }
  for (const LoadedGraph& each : loaded_->graphs) {
    if (each.outline.name == name) found = each.whole;
  }
  if (!found) refuse_header(name, prototype, std::nullopt);
  const std::string actual = prototype_of(found->signature(), found->result_names());
  if (actual != prototype) refuse_header(name, prototype, actual);
  return Kernel(std::move(found));
}

const FieldView& Module::field(std::string_view name) const {
  return loaded_->fields[position_of(name, field_names(), "field")];
}

void Module::read_field(std::string_view name, const View& destination) const {
  const FieldView& source = field(name);
  refuse_if(field_problem(destination, source, true), "the destination of the field '", name, "'");
  source.copy_to_host(destination.data);
}

void Module::write_field(std::string_view name, const View& source) const {
  const FieldView& destination = field(name);
  refuse_if(field_problem(source, destination, false), "the source of the field '", name, "'");
  destination.copy_from_host(source.data);
}

void Module::deactivate_all() const {
  for (const auto& tree : loaded_->trees) tree->deactivate_all(sparse::SparseLayout::root);
}

void Module::deactivate_all(std::string_view field_name) const {
  const FieldView& below = field(field_name);
  refuse_if(below.is_sparse() ? "" : "is dense, so its cells are always active", "the field '",
            field_name, "'");
  for (const auto& [tree, node] : highest_sparse_nodes(below)) tree->deactivate_all(node);
}

}  // namespace taichi_lite::aot
