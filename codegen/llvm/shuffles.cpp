#include "taichi_lite/codegen/llvm/shuffles.h"

namespace taichi_lite::codegen {

// Shuffles that stay within 128 bits are the cheap ones on every x86 processor.
Vectors transpose_blocks(llvm::IRBuilder<>& builder, Vectors vectors) {
  const int side = static_cast<int>(vectors.size());
  const int size =
      static_cast<int>(llvm::cast<llvm::FixedVectorType>(vectors[0]->getType())->getNumElements());
  for (int done = 1; done < side; done *= 2) {
    Vectors next;
    for (int k = 0; k < side; ++k) {
      llvm::SmallVector<int, 32> mask;
      for (int element = 0; element < size; ++element) {
        const int within = element % side;
        mask.push_back((within % 2 * size) + (element - within) + (k % 2 * side / 2) +
                       (within / 2));
      }
      const auto first = static_cast<std::size_t>(k / 2);
      next.push_back(
          builder.CreateShuffleVector(vectors[first], vectors[first + (vectors.size() / 2)], mask));
    }
    vectors = std::move(next);
  }
  return vectors;
}

}  // namespace taichi_lite::codegen
