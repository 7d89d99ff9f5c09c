// An NVIDIA GPU as a device, through the Driver API.
#pragma once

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

  // The executable keeps the device alive.
  virtual std::unique_ptr<Executable> load(Signature signature, const Program& program) = 0;
};

}  // namespace taichi_lite::cuda
