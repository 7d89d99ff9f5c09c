#include "taichi_lite/codegen/x64/blocks.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "taichi_lite/ir/threads.h"

namespace taichi_lite::codegen::x64 {
namespace {

using ir::warp_size;
using llvm::Value;

constexpr std::uint64_t cache_line_bytes = 64;

Value* ballot(llvm::IRBuilder<>& b, Value* conditions) {
  return b.CreateBitCast(conditions, b.getInt32Ty());
}

Value* broadcast(llvm::IRBuilder<>& b, Value* values, Value* source) {
  return b.CreateVectorSplat(warp_size, b.CreateExtractElement(values, source));
}

// With AVX-512, one instruction picks 16 of the 32 words in two registers.
Value* permute_words(llvm::IRBuilder<>& b, Value* words, Value* sources) {
  const auto half = [&](Value* whole, unsigned which) {
    return b.CreateShuffleVector(
        whole, llvm::createSequentialMask(which * warp_size / 2, warp_size / 2, 0));
  };
  const auto pick = [&](unsigned which) -> Value* {
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_d_512,
                             {half(words, 0), half(sources, which), half(words, 1)});
  };
  return llvm::concatenateVectors(b, {pick(0), pick(1)});
}

Value* shuffle(Emitter& emitter, Value* values, Value* sources) {
  llvm::IRBuilder<>& b = emitter.builder;
  if (!sources->getType()->isVectorTy()) return broadcast(b, values, sources);
  if (llvm::isa<llvm::Constant>(sources))
    return b.CreateShuffleVector(values, llvm::PoisonValue::get(values->getType()), sources);
  if (emitter.options.mask_registers && values->getType()->getScalarSizeInBits() == 32)
    return permute_words(b, values, sources);
  Value* result = llvm::PoisonValue::get(values->getType());
  for (std::uint64_t lane = 0; lane < warp_size; ++lane) {
    Value* taken = b.CreateExtractElement(values, b.CreateExtractElement(sources, lane));
    result = b.CreateInsertElement(result, taken, lane);
  }
  return result;
}

Value* matching_lanes(llvm::IRBuilder<>& b, Value* values) {
  Value* none = b.CreateVectorSplat(warp_size, b.getInt32(0));
  Value* masks = none;
  for (std::uint32_t lane = 0; lane < warp_size; ++lane) {
    Value* matches = b.CreateICmpEQ(values, broadcast(b, values, b.getInt32(lane)));
    Value* bit = b.CreateVectorSplat(warp_size, b.getInt32(1U << lane));
    masks = b.CreateOr(masks, b.CreateSelect(matches, bit, none));
  }
  return masks;
}

}  // namespace

Value* emit_shared_array(Emitter& emitter, const ir::Node& leaf) {
  const ir::Buffer& buffer = emitter.kernel.buffer(leaf.buffer());
  llvm::AllocaInst* slot = emitter.add_stack_slot(llvm::ArrayType::get(
      emitter.stored_type(buffer.dtype), static_cast<std::uint64_t>(ir::scalar_count(buffer))));
  slot->setAlignment(llvm::Align(cache_line_bytes));
  return slot;
}

Value* emit_warp_exchange(Emitter& emitter, const ir::Node& node) {
  const ir::WarpExchange exchange(node);
  Value* values = emitter.value(exchange.value(), true);
  if (node.op == ir::Op::ballot) return ballot(emitter.builder, emitter.to_condition(values));
  if (node.op == ir::Op::matching_threads) return matching_lanes(emitter.builder, values);
  return shuffle(emitter, values, emitter.value(exchange.source()));
}

}  // namespace taichi_lite::codegen::x64
