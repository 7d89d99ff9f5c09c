// Memory that the compiler gives a kernel for its own use.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// These return the number of a new buffer of `size` scalars, indexed by component.
int add_scratch_buffer(ir::Kernel& kernel, std::string name, DType type, int size);
int add_shared_buffer(ir::Kernel& kernel, std::string name, DType type, int size);
int add_local_buffer(ir::Kernel& kernel, std::string name, DType type, int size);

// A buffer over one result, whose elements fill the scratch slots from `slot` on.
int add_result_buffer(ir::Kernel& kernel, const Result& result, int slot);

}  // namespace taichi_lite::passes
