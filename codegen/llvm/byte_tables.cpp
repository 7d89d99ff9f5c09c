#include "taichi_lite/codegen/llvm/byte_tables.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "taichi_lite/codegen/llvm/shuffles.h"

namespace taichi_lite::codegen {

// Not every CPU with AVX-512 permutes bytes, so each lane picks a pair of them and then shifts it.
llvm::Value* emit_table_lookup(llvm::IRBuilder<>& b, llvm::Value* table, llvm::Value* indices) {
  constexpr int width = 32;
  const auto lanes =
      static_cast<int>(llvm::cast<llvm::FixedVectorType>(indices->getType())->getNumElements());
  llvm::Value* pairs =
      b.CreateBitCast(table, llvm::FixedVectorType::get(b.getInt16Ty(), 4 * width));
  llvm::Value* wide = b.CreateZExt(shuffle(b, indices, width, [&](int k) { return k % lanes; }),
                                   llvm::FixedVectorType::get(b.getInt16Ty(), width));
  const auto quarter = [&](int number) {
    return shuffle(b, pairs, width, [&](int k) { return (number * width) + k; });
  };
  const auto from_half = [&](int half) {
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_hi_512,
                             {quarter(2 * half), b.CreateLShr(wide, 1), quarter((2 * half) + 1)});
  };
  llvm::Value* lower = from_half(0);
  llvm::Value* upper = from_half(1);
  llvm::Value* pair = b.CreateSelect(b.CreateIsNull(b.CreateAnd(wide, 128)), lower, upper);
  llvm::Value* entries = b.CreateLShr(pair, b.CreateShl(b.CreateAnd(wide, 1), 3));
  return b.CreateTrunc(shuffle(b, entries, lanes, [](int k) { return k; }), indices->getType());
}

}  // namespace taichi_lite::codegen
