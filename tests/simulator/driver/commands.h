// The work that both streams and graphs take. Each function checks it as the driver would.
#pragma once

#include "driver/entry.h"
#include "machine/launch.h"

namespace simulator {

// Laid out as CUDA_KERNEL_NODE_PARAMS_v2.
struct LaunchRequest {
  Kernel* kernel;
  Extent grid;
  Extent block;
  unsigned dynamic_shared_bytes;
  void** parameters;
  void** extra;
  void* library_kernel = nullptr;
  Context* context = nullptr;
};

// Laid out as CUDA_MEMSET_NODE_PARAMS: `height` rows of `width` values start `pitch` bytes apart.
struct FillRequest {
  DeviceAddress address;
  std::size_t pitch;
  unsigned value;
  unsigned value_bytes;
  std::size_t width;
  std::size_t height;
};

// It copies the parameters.
Command prepare_launch(Context& context, const LaunchRequest& request);
Command prepare_fill(Context& context, const FillRequest& request);

// The stack grows first, if the work needs more than there is.
void submit(Context& context, const Stream* stream, Command command);

}  // namespace simulator
