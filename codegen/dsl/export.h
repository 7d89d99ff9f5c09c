// Saves C++ kernels in a module, which runs without the compiler.
#pragma once

#include "taichi_lite/codegen/aot/exporter.h"
#include "taichi_lite/dsl/kernel.h"

namespace taichi_lite::dsl {

using aot::Exporter;

// Adds the kernel under its own name. The module takes a column-major buffer as its transpose.
void add_kernel(Exporter& exporter, const DynamicKernel& kernel,
                detail::Where where = detail::Where::current());

}  // namespace taichi_lite::dsl
