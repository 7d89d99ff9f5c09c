#include "taichi_lite/codegen/llvm/shuffles.h"

#include <algorithm>

namespace taichi_lite::codegen {

Vectors interleave_blocks(llvm::IRBuilder<>& builder, Vectors vectors) {
  const auto* type = llvm::cast<llvm::FixedVectorType>(vectors[0]->getType());
  const int size = static_cast<int>(type->getNumElements());
  const int side = std::min(size, block_bits / static_cast<int>(type->getScalarSizeInBits()));
  for (std::size_t done = 1; done < vectors.size(); done *= 2) {
    Vectors next;
    for (std::size_t k = 0; k < vectors.size(); ++k) {
      llvm::SmallVector<int, 32> mask;
      for (int element = 0; element < size; ++element) {
        const int within = element % side;
        mask.push_back((within % 2 * size) + (element - within) + (k % 2 == 0 ? 0 : side / 2) +
                       (within / 2));
      }
      next.push_back(builder.CreateShuffleVector(vectors[k / 2],
                                                 vectors[(k / 2) + (vectors.size() / 2)], mask));
    }
    vectors = std::move(next);
  }
  return vectors;
}

Vectors transpose_pieces(llvm::IRBuilder<>& builder, Vectors vectors) {
  const auto* type = llvm::cast<llvm::FixedVectorType>(vectors[0]->getType());
  const std::size_t size = type->getNumElements();
  const std::size_t side =
      std::min<std::size_t>(vectors.size(), block_bits / type->getScalarSizeInBits());
  // Whole blocks change places first, in quadrants that halve at each step.
  for (std::size_t half = vectors.size() / 2; half >= side; half /= 2) {
    llvm::SmallVector<int, 32> upper;
    llvm::SmallVector<int, 32> lower;
    for (std::size_t element = 0; element < size; ++element) {
      const std::size_t from = (element & half) == 0 ? element : size + element - half;
      upper.push_back(static_cast<int>(from));
      lower.push_back(static_cast<int>(from + half));
    }
    for (std::size_t row = 0; row < vectors.size(); ++row) {
      if ((row & half) != 0) continue;
      llvm::Value* first = vectors[row];
      llvm::Value* second = vectors[row + half];
      vectors[row] = builder.CreateShuffleVector(first, second, upper);
      vectors[row + half] = builder.CreateShuffleVector(first, second, lower);
    }
  }
  for (auto group = vectors.begin(); group != vectors.end();
       group += static_cast<std::ptrdiff_t>(side)) {
    std::ranges::copy(
        interleave_blocks(builder, Vectors(group, group + static_cast<std::ptrdiff_t>(side))),
        group);
  }
  return vectors;
}

}  // namespace taichi_lite::codegen
