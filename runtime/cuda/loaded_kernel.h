// A kernel on the GPU, with the memory that its launches work in.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "taichi_lite/runtime/cuda/module.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::cuda {

struct LoadedKernel {
  Signature signature;
  Module module;
  LaunchHeader header;  // all but the seed and the mailbox
  std::shared_ptr<Allocation> scratch;
  std::shared_ptr<Allocation> arguments;
  std::uint64_t number = 0;          // among those that the device has loaded
  std::vector<sparse::Tree*> trees;  // whose blocks the current launch may claim
};

}  // namespace taichi_lite::cuda
