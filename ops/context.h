// The device that ops run on, and the kernels that they have compiled for it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "taichi_lite/ops/array.h"
#include "taichi_lite/runtime/cpu/waiting.h"

namespace taichi_lite::codegen {
class Compiler;
}

namespace taichi_lite::ops {

// All that the code of a kernel depends on. No extent is part of it.
struct KernelKey {
  std::string_view name;  // a literal
  std::array<std::uint8_t, 32> choices{};
  bool operator==(const KernelKey&) const = default;
};

// Any thread may use it.
class Context {
 public:
  // Runs the work of one compilation, under whatever lock the embedding program needs.
  using CompileGuard = std::function<void(const std::function<void()>&)>;
  using Compile = std::function<std::unique_ptr<Executable>(codegen::Compiler&)>;

  Context(std::shared_ptr<Device> device, std::shared_ptr<codegen::Compiler> compiler,
          CompileGuard guard = {});

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] bool is_gpu() const { return threads_ == 0; }
  // Of the CPU.
  [[nodiscard]] int threads() const { return threads_; }

  // Contiguous and zeroed.
  [[nodiscard]] Array allocate(DType dtype, const Sizes& extents) const;
  // The same with unspecified contents, for a caller that writes every element.
  [[nodiscard]] Array allocate_uncleared(DType dtype, const Sizes& extents) const;
  // The same for a temporary. Unless it is small, the system gets it back as soon as it is freed,
  // so that it adds nothing to a later peak.
  [[nodiscard]] Array allocate_temporary(DType dtype, const Sizes& extents) const;
  // The element that is `position`th in row-major order.
  [[nodiscard]] Bits read(const Array& array, std::int64_t position) const;
  // These copy between the device and an array of the same dtype and extents in the host's memory.
  // An axis that repeats one element is uploaded as that element.
  [[nodiscard]] Array upload(const Array& host) const;
  void download(const Array& contiguous, const Array& host) const;

  // Calls `compile` only for a key that is new.
  Executable& kernel(const KernelKey& key, const Compile& compile);
  [[nodiscard]] std::size_t kernel_count();

 private:
  struct Hash {
    std::size_t operator()(const KernelKey& key) const;
  };

  std::shared_ptr<Device> device_;
  std::shared_ptr<codegen::Compiler> compiler_;
  CompileGuard guard_;
  int threads_ = 0;
  cpu::ForkSafeMutex mutex_;  // guards what follows
  std::unordered_map<KernelKey, std::unique_ptr<Executable>, Hash> kernels_;
};

}  // namespace taichi_lite::ops
