// Rewrites the PTX instructions that NVIDIA's assembler gets wrong. Each of these gave a wrong
// answer on an H100 with CUDA 13.0, and shows in the machine code that ptxas makes for sm_90:
//
//   PTX                                 What the machine code computes
//   neg.s16, abs.s16                    32768 for -32768, where a later instruction takes the sign
//   max.s32(max.s32(-a, -b), c)         max(-a, b, c); likewise min, and 16 bits
//   max.s64(-abs.s64(a), -1)            -1, also for a = 0
//   sub.s64(u64(mul.hi.u32(a, b)), c)   2^32 too little for c = 0
//   selp.f32(-1.0, -0.0)                0.0 for -0.0
//   setp.ge.f32(abs.f32(a), -2.0)       true, also for a NaN
//   max.f32(min.f32(a, 1.0), 0.0)       0.0 for a NaN, which the minimum makes 1.0; f64 too
//
// It works on the text because LLVM makes many of these instructions only as it writes them, as it
// does a negation for `x * -4096`.
#pragma once

#include <string>
#include <string_view>

namespace taichi_lite::codegen::nvptx {

std::string avoid_assembler_faults(std::string_view ptx);

}  // namespace taichi_lite::codegen::nvptx
