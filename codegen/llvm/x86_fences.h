// Hides from LLVM's x86 back end the integer vector patterns that it gets wrong.
#pragma once

namespace llvm {
class Function;
class MCSubtargetInfo;
}  // namespace llvm

namespace taichi_lite::codegen {

// Call it after optimising.
void add_x86_fences(llvm::Function& function, const llvm::MCSubtargetInfo& processor);

}  // namespace taichi_lite::codegen
