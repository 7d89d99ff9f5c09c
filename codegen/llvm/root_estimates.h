// The x64 instructions that estimate a reciprocal square root.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace taichi_lite::codegen {

// `radicands` is a vector of any power of two of f32, or with AVX-512 of f64.
llvm::Value* emit_rsqrt_estimate(llvm::IRBuilder<>& builder, llvm::Value* radicands,
                                 bool has_avx512);

}  // namespace taichi_lite::codegen
