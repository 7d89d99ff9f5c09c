// What one call of ti.init sets up.
#pragma once

#include <memory>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/staging.h"

namespace taichi_lite::python {

struct Runtime {
  std::shared_ptr<Device> device;
  std::shared_ptr<codegen::Compiler> compiler;
  std::shared_ptr<Stager> stager;  // null where kernels reach the host's memory themselves
};

}  // namespace taichi_lite::python
