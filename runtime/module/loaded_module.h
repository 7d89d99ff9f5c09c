// A module's files, checked and loaded on a device, with fields of its own.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/module/loaded_kernel.h"
#include "taichi_lite/runtime/module/module.h"

namespace taichi_lite::aot {

struct LoadedGraph {
  GraphOutline outline;
  std::vector<std::shared_ptr<LoadedKernel>> kernels;
  std::shared_ptr<LoadedKernel> whole;  // launches all of it
};

struct LoadedModule {
  LoadedModule(const std::filesystem::path& directory, const LoadOptions& options);

  std::shared_ptr<Device> device;
  std::string target;
  std::vector<std::string> kernel_names;
  std::vector<std::shared_ptr<LoadedKernel>> kernels;
  std::vector<std::string> graph_names;
  std::vector<LoadedGraph> graphs;
  std::vector<std::string> field_names;
  std::vector<FieldView> fields;
  std::vector<std::shared_ptr<sparse::Tree>> trees;
};

// The nodes to deactivate so that nothing of the field is left: for each component, the highest
// sparse one above it. A dense field has none.
std::set<std::pair<std::shared_ptr<sparse::Tree>, int>> highest_sparse_nodes(
    const FieldView& field);

}  // namespace taichi_lite::aot
