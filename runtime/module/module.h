// Loads a saved module and calls its kernels and graphs by name. It needs neither Python nor LLVM.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/module/module_error.h"
#include "taichi_lite/runtime/module/view.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::aot {

class LoadedKernel;
struct LoadedModule;

struct LoadOptions {
  // Where the module runs. By default it gets a device of its own, of the kind it was saved for.
  std::shared_ptr<Device> device = {};
  // The highest instruction set to use: "native", or "x86-64" to "x86-64-v4".
  std::string cpu = "native";
};

// It keeps its module loaded. Any thread may call it.
class Kernel {
 public:
  [[nodiscard]] const std::string& name() const;
  // The values and arrays that a call passes, in order.
  [[nodiscard]] std::span<const Parameter> parameters() const;
  [[nodiscard]] std::span<const Result> results() const;

  // Nothing is converted: a view of the wrong dtype, rank or shape throws an Error of kind
  // `argument` before the kernel runs. `outputs` has one view for each result, or none.
  void call(std::span<const View> arguments, std::span<const View> outputs = {}) const;
  void call(std::initializer_list<View> arguments, std::initializer_list<View> outputs = {}) const {
    call(std::span(arguments), std::span(outputs));
  }

 private:
  friend class Graph;
  friend class Module;
  explicit Kernel(std::shared_ptr<LoadedKernel> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<LoadedKernel> loaded_;
};

struct NamedView {
  std::string_view name;
  View view;
};

// A list of launches whose arguments have names. It keeps its module loaded, and any thread may run
// it.
class Graph {
 public:
  [[nodiscard]] const std::string& name() const { return whole_.name(); }
  // An array counts as `written` if any of the kernels writes it.
  [[nodiscard]] std::span<const Parameter> parameters() const { return whole_.parameters(); }

  // Takes each parameter once, in any order. All are checked as a kernel's are, before any launch.
  void run(std::span<const NamedView> arguments) const;
  void run(std::initializer_list<NamedView> arguments = {}) const { run(std::span(arguments)); }
  // The same graph, to be called with its arguments in the order of `parameters`.
  [[nodiscard]] Kernel as_kernel() const { return whole_; }

 private:
  friend class Module;
  explicit Graph(Kernel whole) : whole_(std::move(whole)) {}

  Kernel whole_;
};

// Copies share one set of fields. An unknown name throws an Error of kind `argument`.
class Module {
 public:
  // Checks every file before any of the module's code runs, and throws a ModuleError that names
  // what is wrong. Each load has its own fields. Those that the kernels only read start with the
  // contents that they were saved with, and the rest at zero.
  static Module load(const std::filesystem::path& directory, const LoadOptions& options = {});

  [[nodiscard]] const std::shared_ptr<Device>& device() const;
  // The code in use, such as "x86-64-v3" or "sm_90".
  [[nodiscard]] const std::string& target() const;

  [[nodiscard]] const std::vector<std::string>& kernel_names() const;
  [[nodiscard]] Kernel kernel(std::string_view name) const;

  [[nodiscard]] const std::vector<std::string>& graph_names() const;
  [[nodiscard]] Graph graph(std::string_view name) const;

  // For generated headers. Gives the kernel or graph of that name, and throws a ModuleError unless
  // there is one that takes and gives what `prototype` says.
  [[nodiscard]] Kernel declared(std::string_view name, std::string_view prototype) const;

  [[nodiscard]] const std::vector<std::string>& field_names() const;
  [[nodiscard]] const FieldView& field(std::string_view name) const;
  // The view is contiguous host memory with the field's dtype. It has the field's shape, or one
  // axis that holds all the scalars. Inactive cells of a sparse field read as zero, and a write
  // activates those whose elements are not zero.
  void read_field(std::string_view name, const View& destination) const;
  void write_field(std::string_view name, const View& source) const;

  // Deactivates every cell of every sparse node, those whose contents were saved included.
  void deactivate_all() const;
  // The same for the highest sparse node above a field, and so for all that lies below that node.
  // Throws an Error of kind `argument` for a dense field.
  void deactivate_all(std::string_view field_name) const;

 private:
  explicit Module(std::shared_ptr<LoadedModule> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<LoadedModule> loaded_;
};

}  // namespace taichi_lite::aot
