// What a block of GPU threads has, on a CPU: its shared memory is on the stack of the thread that
// runs it, and a warp is a vector of 32 lanes.
#pragma once

#include "taichi_lite/codegen/llvm/emitter.h"

namespace taichi_lite::codegen::x64 {

// For a `shared_base`.
llvm::Value* emit_shared_array(Emitter& emitter, const ir::Node& leaf);

// For a `ballot`, `shuffle` or `matching_threads` whose members are the whole warp.
llvm::Value* emit_warp_exchange(Emitter& emitter, const ir::Node& node);

}  // namespace taichi_lite::codegen::x64
