// Keeps LLVM's back end from changing the sign of a zero.
#pragma once

namespace llvm {
class Function;
}

namespace taichi_lite::codegen {

// Instruction selection takes `x < 0 ? x : 0` for a minimum, which on a GPU gives -0.0 where the
// selection gives +0.0. This makes such selections between integers. Call it after optimising.
void preserve_signed_zeros(llvm::Function& function);

}  // namespace taichi_lite::codegen
