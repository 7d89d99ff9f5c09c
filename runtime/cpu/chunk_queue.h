// Deals the iterations of a loop out to threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"

namespace taichi_lite::cpu {

// Each thread owns an equal share of the chunks and takes those first, so that from launch to
// launch it meets data that its cache already holds. Then it helps with the others' shares.
class ChunkQueue {
 public:
  struct Chunk {
    std::int64_t begin;
    std::int64_t end;
  };

  // One thread's way through the shares.
  class Cursor {
   public:
    Cursor(ChunkQueue& queue, int thread) : queue_(queue), share_(thread), left_(queue.width_) {}

    std::optional<Chunk> take() {
      for (; left_ > 0; --left_, share_ = (share_ + 1) % queue_.width_) {
        Share& share = queue_.shares_[static_cast<std::size_t>(share_)];
        // Reading first keeps the line of an exhausted share from bouncing between cores.
        if (share.next.load(std::memory_order_relaxed) >= share.end) continue;
        const std::int64_t number = share.next.fetch_add(1, std::memory_order_relaxed);
        if (number >= share.end) continue;
        const std::int64_t begin = number * queue_.size_;
        return Chunk{begin, begin + std::min(queue_.size_, queue_.count_ - begin)};
      }
      return std::nullopt;
    }

   private:
    ChunkQueue& queue_;
    int share_;
    int left_;
  };

  explicit ChunkQueue(int threads) : shares_(static_cast<std::size_t>(threads)) {}

  // Cuts [0, count) into chunks of `size` for `width` threads. No cursor may be in use.
  void deal(std::int64_t count, std::int64_t size, int width) {
    count_ = count;
    size_ = size;
    width_ = width;
    const std::int64_t chunks = ((count - 1) / size) + 1;
    std::int64_t next = 0;
    for (int thread = 0; thread < width; ++thread) {
      Share& share = shares_[static_cast<std::size_t>(thread)];
      share.next.store(next, std::memory_order_relaxed);
      next += (chunks / width) + (thread < chunks % width ? 1 : 0);
      share.end = next;
    }
  }

 private:
  struct alignas(cache_line) Share {
    std::atomic<std::int64_t> next = 0;  // in chunks
    std::int64_t end = 0;
  };

  std::vector<Share> shares_;
  std::int64_t count_ = 0;
  std::int64_t size_ = 1;
  int width_ = 1;
};

}  // namespace taichi_lite::cpu
