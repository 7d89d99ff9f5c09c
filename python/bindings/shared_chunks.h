// A sequence that never changes, and shares memory with an earlier one where the two are equal.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace taichi_lite::sparse {

template <typename Item>
class SharedChunks {
 public:
  SharedChunks() = default;
  explicit SharedChunks(std::span<const Item> items) {
    for (std::size_t first = 0; first < items.size(); first += chunk_items) {
      const auto part = items.subspan(first, std::min(chunk_items, items.size() - first));
      chunks_.push_back(std::make_shared<const Chunk>(part.begin(), part.end()));
    }
  }

  void share_with(const SharedChunks& earlier) {
    for (std::size_t k = 0; k < std::min(chunks_.size(), earlier.chunks_.size()); ++k) {
      if (*chunks_[k] == *earlier.chunks_[k]) chunks_[k] = earlier.chunks_[k];
    }
  }

  [[nodiscard]] std::vector<Item> items() const {
    std::vector<Item> all;
    all.reserve(chunks_.size() * chunk_items);
    for (const auto& chunk : chunks_) all.insert(all.end(), chunk->begin(), chunk->end());
    return all;
  }

 private:
  using Chunk = std::vector<Item>;
  static constexpr std::size_t chunk_items = 8192 / sizeof(Item);

  std::vector<std::shared_ptr<const Chunk>> chunks_;
};

}  // namespace taichi_lite::sparse
