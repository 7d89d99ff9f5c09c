// How a GPU's blocks share out an array. Each takes a span of whole tiles, one tile at a time, and
// never waits for another block.
#pragma once

#include <functional>

#include "taichi_lite/dsl/threads.h"
#include "taichi_lite/ops/sorting/words.h"

namespace taichi_lite::ops::sorting {

inline constexpr int warp_size = 32;
inline constexpr int warps = 8;
inline constexpr int block_size = warp_size * warps;

// One of a block's threads.
class BlockThread : public dsl::Thread {
 public:
  using Int = dsl::Value<std::int32_t>;
  struct Sums {
    Number before;
    Number total;
  };

  BlockThread(dsl::Builder& builder, const Int& position);

  // Takes a number that is the same throughout each warp, and adds up those of the warps. All the
  // threads call it, and pass a barrier before they do so again.
  [[nodiscard]] Sums sum_warps(const Number& of_warp) const;
  // The same for a number from each thread.
  [[nodiscard]] Sums sum_threads(const Number& own) const;
  // The place in a tile of this thread's element in one of `rows`. Each warp has consecutive
  // elements, and reads 32 of them at a time.
  [[nodiscard]] Int place_in_tile(int row, int rows) const;

  Index block;
  Int number;  // in the block
  Int warp;

 private:
  dsl::Builder& builder_;
};

void for_blocks(dsl::Builder& builder, const Index& blocks,
                const std::function<void(const BlockThread&)>& body);

class Spans {
 public:
  // Gets the tile's first position, and how many elements it has.
  using TileBody = std::function<void(const Index& start, const BlockThread::Int& count)>;

  // A tile has `rows` elements for each thread. Both numbers are powers of two.
  Spans(dsl::Builder& builder, const Index& length, int rows, std::int64_t most_spans);

  // There is at least one, and the last ones may be empty.
  [[nodiscard]] Index count() const;
  void for_tiles(const Index& span, const TileBody& body) const;

 private:
  [[nodiscard]] Index pieces(std::int64_t piece_length) const;

  dsl::Builder& builder_;
  Index length_;
  std::int64_t tile_length_;
  std::int64_t most_spans_;
};

}  // namespace taichi_lite::ops::sorting
