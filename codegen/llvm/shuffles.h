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

inline constexpr int block_bits = 128;

// Interleaves a power of two of vectors without moving anything between blocks of 128 bits, which
// is what is cheap on every x86 processor. Block b of the results, taken in order, holds element 0
// of block b of each input, then element 1 of each, and so on. With as many vectors as a block has
// elements, that is a transposition and its own inverse.
Vectors interleave_blocks(llvm::IRBuilder<>& builder, Vectors vectors);

// Takes a power of two of vectors, cuts each into pieces with that many elements, and transposes
// each square of pieces. A piece is a whole vector or a multiple of 128 bits.
Vectors transpose_pieces(llvm::IRBuilder<>& builder, Vectors vectors);

}  // namespace taichi_lite::codegen
