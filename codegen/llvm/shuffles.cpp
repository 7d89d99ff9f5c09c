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

}  // namespace taichi_lite::codegen
