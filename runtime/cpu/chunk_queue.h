// Deals the iterations of a loop out to threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"

namespace taichi_lite::cpu {

// Each thread owns an equal share of the chunks and takes those first, so that from launch to
// launch it meets data that its cache already holds. Then it helps with the others' shares.
//
// Every share is a cache line that its owner writes. Shares therefore form groups, and the first
// thread to find a group empty says so, which spares the others a look at each of its shares.
class ChunkQueue {
 public:
  static constexpr int group_size = 8;

  struct Chunk {
    std::int64_t begin;
    std::int64_t end;
  };

  // One thread's way through the shares: its own group, then the following ones.
  class Cursor {
   public:
    Cursor(ChunkQueue& queue, int thread);

    std::optional<Chunk> take();
    // How many shares it has found empty.
    [[nodiscard]] int misses() const { return misses_; }

   private:
    ChunkQueue& queue_;
    int seat_;  // the place in each group at which it starts
    int group_;
    int groups_left_;
    int tried_ = 0;  // shares of this group
    int misses_ = 0;
  };

  explicit ChunkQueue(int threads);

  // Cuts the range into chunks of `size` for `width` threads, in constant time. The range is not
  // empty, and no cursor may be in use.
  void deal(Chunk range, std::int64_t size, int width);

 private:
  struct alignas(cache_line) Share {
    // `origin_` plus the chunks taken. What earlier deals left is no larger, and counts as none.
    std::atomic<std::uint64_t> mark = 0;
  };

  std::optional<Chunk> take_from(int share);

  std::vector<Share> shares_;
  std::vector<std::atomic<std::uint64_t>> emptied_;  // for each group, the last deal that it was
  std::uint64_t deal_ = 0;
  std::uint64_t origin_ = 0;
  Chunk range_{};
  std::int64_t size_ = 1;
  std::int64_t chunks_each_ = 0;
  int longer_shares_ = 0;  // the first so many have one chunk more
  int width_ = 1;
  int groups_ = 1;
};

}  // namespace taichi_lite::cpu
