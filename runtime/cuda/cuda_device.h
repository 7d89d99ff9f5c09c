// An NVIDIA GPU as a device, through the Driver API.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "taichi_lite/runtime/cuda/kernel_abi.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/launch_seeds.h"

namespace taichi_lite::cuda {

// Raises the room that each pool of a sparse tree has ahead of a launch, to the larger of these.
struct SpareRoom {
  double gibibytes = 0;
  double fraction = 0;  // of the GPU's memory
};

// A `CUstream` or a `cudaStream_t` as a number.
using Stream = std::uintptr_t;

// Whether it is the legacy default stream, which has two names.
inline bool is_legacy(Stream stream) { return stream <= 1; }

// All its work goes to the legacy default stream of the GPU's primary context.
class CudaDevice : public Device {
 public:
  // Throws an Error of kind `device` that says why there is no usable GPU with this number.
  static std::shared_ptr<CudaDevice> create(const DeviceOptions& options = {}, int ordinal = 0,
                                            SpareRoom spare = {});

  // As the driver gives it, such as "NVIDIA H100 PCIe".
  [[nodiscard]] virtual const std::string& name() const = 0;
  // As 90 for sm_90. At least 75.
  [[nodiscard]] virtual int compute_capability() const = 0;
  virtual LaunchSeeds& seeds() = 0;

  // Like `fill`, with the copies of the scalar `stride` bytes apart. What lies between them stays.
  virtual void fill_strided(std::byte* address, std::span<const std::byte> scalar,
                            std::int64_t stride, std::int64_t count) = 0;

  // These order the device's work with that of another stream of the GPU, and the host does not
  // wait. `follow` makes our later work run after what is queued there, and `precede` makes its
  // later work run after ours. They throw an Error of kind `device` if it is being captured.
  virtual void follow(Stream stream) = 0;
  virtual void precede(Stream stream) = 0;
  // `precede` for every stream. With a driver before CUDA 12.5, the host waits for our work.
  virtual void precede_all() = 0;

  // Calls `work` with the GPU's context current on this thread, as a CUDA-aware MPI expects it.
  virtual void call_in_context(const std::function<void()>& work) const = 0;

  // The executable keeps the device alive.
  virtual std::unique_ptr<Executable> load(Signature signature, const Program& program) = 0;
};

}  // namespace taichi_lite::cuda
