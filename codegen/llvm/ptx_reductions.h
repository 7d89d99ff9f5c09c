// Gives a GPU's float scatters the instruction that is meant for them.
#pragma once

namespace llvm {
class Function;
}

namespace taichi_lite::codegen {

// LLVM writes `atom` for every atomic. This writes `red`, which sends no value back, for the float
// additions to global memory whose result nothing uses. Call it after optimising, since LLVM cannot
// see through the inline assembly.
void use_reduction_instructions(llvm::Function& function);

}  // namespace taichi_lite::codegen
