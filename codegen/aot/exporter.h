// Compiles traced kernels ahead of time, and saves them as a module that the runtime alone can
// load.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/options.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/graph_outline.h"

namespace taichi_lite::aot {

struct KernelSource {
  ir::Kernel traced;
  // The same kernel traced with `ArrayTraits::wide` set on every array. Without it, the saved
  // kernel refuses an array with an extent of 2^31 or more.
  std::optional<ir::Kernel> wide = {};
  // The number of each memory parameter, with the allocation that it stands for. Kernels and fields
  // that share an allocation here share one once loaded.
  std::vector<std::pair<int, std::shared_ptr<Allocation>>> memory = {};
  // Saved as it is, for the language that the kernel was written in.
  std::string metadata = {};
  // Where the allocations lie, if there are any. It may be of another kind than the module's.
  std::shared_ptr<Device> device = {};
  // Sparse fields whose active cells it loops over. They count as read, even with no access.
  std::vector<FieldView> looped = {};
  // What the module calls each value or array that is passed, in place of the traced names.
  std::vector<std::string> parameter_names = {};
  // One for each result, or none.
  std::vector<std::string> result_names = {};
};

// Kernels, graphs and fields share one set of names. A call that throws changes nothing.
class Exporter {
 public:
  // Needs no device of that kind. `options.cpu` is ignored, as a module holds every level.
  explicit Exporter(Arch arch, CompileOptions options = {});
  Exporter(Exporter&&) noexcept;
  Exporter& operator=(Exporter&&) noexcept;
  ~Exporter();

  // Compiles every variant for every target.
  void add_kernel(const std::string& name, const KernelSource& source);
  // The graph has kernels of its own, which the module gives no names.
  void add_graph(const GraphOutline& outline, std::span<const KernelSource> kernels);
  // Gives the field a name in the module. It may lie on any device.
  void add_field(const std::string& name, const FieldView& field);
  // Creates the directory, or replaces the module in it. Other files there are left alone.
  // The fields that the kernels use and none of them writes are saved with what they now hold,
  // which for a sparse field includes what is active.
  void save(const std::filesystem::path& directory) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taichi_lite::aot
