// Keeps LLVM's x86 back end from narrowing a product wrongly.
#pragma once

namespace llvm {
class Function;
}

namespace taichi_lite::codegen {

// Where 64-bit lanes hold 16-bit factors, LLVM 22 computes `i16(a * b >> n)` from the high half of
// a 16-bit product, which loses the sign for n over 16. A division by 2 expands into that form too.
// This hides every such vector product from its users. Call it after optimising.
void fence_wide_products(llvm::Function& function);

}  // namespace taichi_lite::codegen
