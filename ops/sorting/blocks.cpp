#include "taichi_lite/ops/sorting/blocks.h"

#include <bit>

namespace taichi_lite::ops::sorting {

BlockThread::BlockThread(dsl::Builder& builder, const Int& position)
    : Thread(builder),
      block(dsl::floor_div(position, block_size)),
      number(index()),
      warp(number >> 5),
      builder_(builder) {}

BlockThread::Sums BlockThread::sum_warps(const Number& of_warp) const {
  const dsl::DynamicBuffer of_warps = shared_array(of_warp.dtype(), warps);
  builder_.if_(lane() == 0, [&] { of_warps[warp] = of_warp; });
  sync_block();
  auto total = builder_.variable(constant(builder_, of_warp.dtype(), 0));
  auto before = total;
  for (int each = 0; each < warps; ++each) {
    before = dsl::select(warp == each, total, before);
    total = total + of_warps[each];
  }
  return {before, total};
}

BlockThread::Sums BlockThread::sum_threads(const Number& own) const {
  const Number in_warp = exclusive_scan(own, Reduction::add);
  const Sums sums = sum_warps(shuffle(in_warp + own, warp_size - 1));
  return {sums.before + in_warp, sums.total};
}

BlockThread::Int BlockThread::place_in_tile(int row, int rows) const {
  return (warp * (warp_size * rows)) + lane() + (row * warp_size);
}

void for_blocks(dsl::Builder& builder, const Index& blocks,
                const std::function<void(const BlockThread&)>& body) {
  builder.parallel_for(
      dsl::cast<std::int32_t>(blocks) * block_size,
      [&](const BlockThread::Int& position) { body(BlockThread(builder, position)); },
      {.block_size = block_size});
}

Spans::Spans(dsl::Builder& builder, const Index& length, int rows, std::int64_t most_spans)
    : builder_(builder),
      length_(length),
      tile_length_(std::int64_t{rows} * block_size),
      most_spans_(most_spans) {}

Index Spans::pieces(std::int64_t piece_length) const {
  return (length_ + (piece_length - 1)) >>
         std::countr_zero(static_cast<std::uint64_t>(piece_length));
}

Index Spans::count() const { return dsl::clamp(pieces(tile_length_), 1, most_spans_); }

void Spans::for_tiles(const Index& span, const TileBody& body) const {
  const Index span_length = pieces(tile_length_ * most_spans_) * tile_length_;
  const Index begin = span * span_length;
  const Index end = dsl::min(begin + span_length, length_);
  builder_.serial_for(dsl::range(begin, end, tile_length_), [&](const Index& start) {
    body(start, dsl::cast<std::int32_t>(dsl::min(end - start, tile_length_)));
  });
}

}  // namespace taichi_lite::ops::sorting
