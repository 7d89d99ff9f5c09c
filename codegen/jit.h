// Compiles traced kernels for a device and launches them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/codegen/compile_times.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/options.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::passes {
struct Pass;  // the headers of the passes are not installed
}

namespace taichi_lite::codegen {

// The forms of a kernel that can be shown as text.
enum class Listing : std::uint8_t {
  traced_ir,   // as the frontend built it
  lowered_ir,  // after the last pass
  llvm_ir,     // optimised
  assembly,
};

// The compiler for one device. Any thread may use it.
class Compiler {
 public:
  // Throws an Error of kind `argument` for options that it does not know.
  static std::shared_ptr<Compiler> create(std::shared_ptr<Device> device, CompileOptions options);

  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  // The passes that `lower` goes through.
  [[nodiscard]] virtual std::vector<passes::Pass> pipeline(const ir::Kernel& traced,
                                                           Variant variant) const = 0;
  // The kernel after every pass. Its tasks record the lanes and atomics chosen, and why.
  [[nodiscard]] ir::Kernel lower(const ir::Kernel& traced, Variant variant) const;
  virtual std::unique_ptr<Executable> compile(const ir::Kernel& traced, Variant variant) = 0;
  std::string list(const ir::Kernel& traced, Variant variant, Listing listing);
  [[nodiscard]] CompileTimes& times() const { return times_; }

  // Adds to a traced kernel's signature what lets a launch on this device copy less.
  void annotate(ir::Kernel& traced) const;

 private:
  virtual std::string list_code(const ir::Kernel& lowered, Variant variant, bool as_assembly) = 0;

  mutable CompileTimes times_;
  bool may_skip_uploads_ = false;
};

// A traced kernel that compiles each variant when a launch first needs it. Any thread may use it.
class JitKernel {
 public:
  JitKernel(std::shared_ptr<Compiler> compiler, ir::Kernel traced);

  [[nodiscard]] const ir::Kernel& traced() const { return traced_; }
  [[nodiscard]] const Signature& signature() const { return traced_.signature; }
  [[nodiscard]] Compiler& compiler() const { return *compiler_; }

  Executable& executable(Variant variant);

 private:
  // A kernel that meets more shapes than this runs the rest with code that serves any.
  static constexpr std::size_t most_shapes = 6;

  // Null if there is no room for it.
  Executable* for_short_rows(Variant variant);

  std::shared_ptr<Compiler> compiler_;
  ir::Kernel traced_;
  std::mutex mutex_;
  std::array<std::unique_ptr<Executable>, Variant::count> owned_;
  std::array<std::atomic<Executable*>, Variant::count> ready_{};
  // Entries below the count never change.
  std::array<std::pair<Variant, std::unique_ptr<Executable>>, most_shapes> shapes_;
  std::atomic<std::size_t> shape_count_ = 0;
};

}  // namespace taichi_lite::codegen
