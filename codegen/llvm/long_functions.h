// Keeps the time that LLVM's back end takes in proportion to the length of an unrolled kernel.
#pragma once

namespace llvm {
class Function;
}

namespace taichi_lite::codegen {

// Changes settings that all of this process's copy of LLVM shares. Call it before compiling.
void prefer_linear_algorithms();

// Instruction selection and scheduling take time that is quadratic in a block's length.
void split_long_blocks(llvm::Function& function);

}  // namespace taichi_lite::codegen
