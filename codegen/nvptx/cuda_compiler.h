// The just-in-time compiler for an NVIDIA GPU.
#pragma once

#include <memory>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"

namespace taichi_lite::codegen::nvptx {

std::shared_ptr<Compiler> create_compiler(std::shared_ptr<cuda::CudaDevice> device,
                                          CompileOptions options);

}  // namespace taichi_lite::codegen::nvptx
