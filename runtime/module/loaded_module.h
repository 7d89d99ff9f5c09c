// A module's files, checked and loaded on a device, with fields of its own.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "taichi_lite/runtime/module/loaded_kernel.h"
#include "taichi_lite/runtime/module/module.h"

namespace taichi_lite::aot {

struct LoadedModule {
  LoadedModule(const std::filesystem::path& directory, const LoadOptions& options);

  // Deactivates every cell of every tree.
  void deactivate_all() const;

  std::shared_ptr<Device> device;
  std::string target;
  std::vector<std::string> kernel_names;
  std::vector<std::shared_ptr<LoadedKernel>> kernels;
  std::vector<std::string> field_names;
  std::vector<FieldView> fields;
  std::vector<std::shared_ptr<sparse::Tree>> trees;
};

// Deactivates every cell of the highest sparse node above the field, and so all below that. It does
// nothing to a dense field.
void deactivate_all(const FieldView& field);

}  // namespace taichi_lite::aot
