// The passes, in order.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/options.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// Takes a kernel from the frontend's form to the one that code generation accepts.
ir::Kernel lower(ir::Kernel kernel, Variant variant, const CompileOptions& options,
                 const Target& target);

}  // namespace taichi_lite::passes
