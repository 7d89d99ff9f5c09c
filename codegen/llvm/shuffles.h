// Rearranges vectors between one for each lane and one for each component.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

namespace taichi_lite::codegen {

using Vectors = std::vector<llvm::Value*>;

// Element k of the result is element `pick(k)` of the vector, or undefined for -1.
template <typename Pick>
llvm::Value* shuffle(llvm::IRBuilder<>& builder, llvm::Value* vector, int size, Pick pick) {
  llvm::SmallVector<int, 32> mask;
  for (int k = 0; k < size; ++k) mask.push_back(pick(k));
  return builder.CreateShuffleVector(vector, mask);
}

// Treats each 128 bits of the vectors as one row of a square block, and transposes every block.
// There are as many vectors as 128 bits have elements. It is its own inverse.
Vectors transpose_blocks(llvm::IRBuilder<>& builder, Vectors vectors);

}  // namespace taichi_lite::codegen
