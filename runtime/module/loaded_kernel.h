// One kernel of a loaded module: its compilations for the chosen target, and its fields.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/module/manifest.h"
#include "taichi_lite/runtime/staging.h"

namespace taichi_lite::aot {

// Any thread may use it.
class LoadedKernel {
 public:
  using Loader = std::function<std::unique_ptr<Executable>()>;
  // Indexed by Coverage. The fast one exists.
  using Loaders = std::array<Loader, 3>;

  // `stager` is null where kernels can reach the host's memory.
  LoadedKernel(const KernelRecord& record, Loaders loaders, BoundMemory memory,
               std::shared_ptr<Stager> stager);

  [[nodiscard]] const Signature& signature() const { return signature_; }
  // Those of the signature that are not memory.
  [[nodiscard]] std::span<const Parameter> passed_parameters() const { return passed_; }
  [[nodiscard]] std::span<const std::string> result_names() const { return result_names_; }
  [[nodiscard]] const std::string& metadata() const { return metadata_; }
  [[nodiscard]] const BoundMemory& memory() const { return memory_; }
  [[nodiscard]] Stager* stager() const { return stager_.get(); }

  // The fastest code that is right for these arguments. It is loaded when first needed, since a
  // GPU's driver takes long to compile PTX.
  Executable& executable(std::span<const Slot> arguments);

 private:
  [[nodiscard]] Coverage coverage_for(std::span<const Slot> arguments) const;

  Signature signature_;
  std::vector<Parameter> passed_;
  std::vector<std::string> result_names_;
  std::string metadata_;
  BoundMemory memory_;
  std::shared_ptr<Stager> stager_;
  Loaders loaders_;
  std::mutex mutex_;
  std::array<std::unique_ptr<Executable>, 3> owned_;
  std::array<std::atomic<Executable*>, 3> ready_{};
};

}  // namespace taichi_lite::aot
