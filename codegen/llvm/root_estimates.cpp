#include "taichi_lite/codegen/llvm/root_estimates.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>
#include <bit>

#include "taichi_lite/codegen/llvm/shuffles.h"

namespace taichi_lite::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;

// For registers of 128, 256 and 512 bits.
constexpr std::array coarse_f32 = {intrinsic::x86_sse_rsqrt_ps, intrinsic::x86_avx_rsqrt_ps_256};
constexpr std::array fine_f32 = {intrinsic::x86_avx512_rsqrt14_ps_128,
                                 intrinsic::x86_avx512_rsqrt14_ps_256,
                                 intrinsic::x86_avx512_rsqrt14_ps_512};
constexpr std::array fine_f64 = {intrinsic::x86_avx512_rsqrt14_pd_128,
                                 intrinsic::x86_avx512_rsqrt14_pd_256,
                                 intrinsic::x86_avx512_rsqrt14_pd_512};

llvm::Value* estimate_register(llvm::IRBuilder<>& b, llvm::Value* radicands, bool has_avx512) {
  llvm::Type* type = radicands->getType();
  const auto width = static_cast<std::size_t>(
      std::countr_zero(type->getPrimitiveSizeInBits().getFixedValue() / block_bits));
  if (!has_avx512) return b.CreateIntrinsic(coarse_f32.at(width), {radicands});
  const bool is_f32 = type->getScalarType()->isFloatTy();
  llvm::Value* all_lanes = is_f32 && width == 2 ? b.getInt16(0xffff) : b.getInt8(0xff);
  return b.CreateIntrinsic((is_f32 ? fine_f32 : fine_f64).at(width),
                           {radicands, radicands, all_lanes});
}

}  // namespace

// LLVM does not split or widen a target's intrinsics to fit its registers.
llvm::Value* emit_rsqrt_estimate(llvm::IRBuilder<>& builder, llvm::Value* radicands,
                                 bool has_avx512) {
  auto* type = llvm::cast<llvm::FixedVectorType>(radicands->getType());
  const auto lanes = static_cast<int>(type->getNumElements());
  const auto bits = static_cast<int>(type->getScalarSizeInBits());
  const int in_register = std::clamp(lanes * bits, block_bits, has_avx512 ? 512 : 256) / bits;
  Vectors estimates;
  for (int first = 0; first < lanes; first += in_register) {
    llvm::Value* part =
        shuffle(builder, radicands, in_register, [&](int k) { return (first + k) % lanes; });
    estimates.push_back(estimate_register(builder, part, has_avx512));
  }
  llvm::Value* joined =
      estimates.size() == 1 ? estimates.front() : llvm::concatenateVectors(builder, estimates);
  return shuffle(builder, joined, lanes, [](int k) { return k; });
}

}  // namespace taichi_lite::codegen
