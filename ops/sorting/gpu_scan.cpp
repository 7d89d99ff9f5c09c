#include <vector>

#include "taichi_lite/ops/sorting/blocks.h"
#include "taichi_lite/ops/sorting/scan.h"

namespace taichi_lite::ops::sorting {
namespace {

using Int = BlockThread::Int;

constexpr int rows = 8;
constexpr std::int64_t tile_length = std::int64_t{rows} * block_size;
// So the totals fill one tile.
constexpr std::int64_t most_spans = tile_length;

// With no branch, all the loads are under way together. Past the end it gives zeros.
std::vector<Number> load_tile(const Scan& scan, const BlockThread& thread, const Index& first,
                              const Int& length) {
  std::vector<Number> elements;
  for (int row = 0; row < rows; ++row) {
    const Int place = thread.place_in_tile(row, rows);
    const Number element = scan.read(first + dsl::min(place, length - 1));
    elements.push_back(dsl::select(place < length, element, scan.zero()));
  }
  return elements;
}

// Gives the tile's total.
Number scan_tile(const Scan& scan, const BlockThread& thread, const Index& first, const Int& length,
                 const Number& start) {
  std::vector<Number> sums;
  auto of_rows = scan.builder.variable(scan.zero());
  for (const Number& own : load_tile(scan, thread, first, length)) {
    const Number inclusive = thread.inclusive_scan(own, Reduction::add);
    // A difference would turn an infinity into a NaN one place too soon.
    const auto before = [&]() -> Number {
      if (is_integer(own.dtype())) return inclusive - own;
      return dsl::select(thread.lane() == 0, scan.zero(),
                         thread.shuffle(inclusive, thread.lane() - 1));
    };
    sums.push_back(of_rows + (scan.exclusive ? before() : inclusive));
    of_rows = of_rows + thread.shuffle(inclusive, warp_size - 1);
  }
  const BlockThread::Sums of_warps = thread.sum_warps(of_rows);
  for (int row = 0; const Number& sum : sums) {
    const Int place = thread.place_in_tile(row++, rows);
    scan.builder.if_(place < length,
                     [&] { scan.write(first + place, start + (of_warps.before + sum)); });
  }
  thread.sync_block();
  return of_warps.total;
}

}  // namespace

TemporaryLength gpu_scan_starts() {
  return {.divisor = tile_length, .most = most_spans, .extra = 1};
}

void trace_gpu_scan(const Scan& scan) {
  dsl::Builder& builder = scan.builder;
  const Array1D& starts = scan.starts;
  const Spans spans(builder, scan.length(), rows, most_spans);
  for_blocks(builder, spans.count(), [&](const BlockThread& thread) {
    auto own = builder.variable(scan.zero());
    spans.for_tiles(thread.block, [&](const Index& first, const Int& count) {
      for (const Number& element : load_tile(scan, thread, first, count)) own = own + element;
    });
    const Number total = thread.sum_warps(thread.reduce(Number(own), Reduction::add)).total;
    builder.if_(thread.number == 0, [&] { starts[thread.block] = total; });
  });
  for_blocks(builder, index(builder, 1), [&](const BlockThread& thread) {
    scan_tile({builder, starts, starts, starts, true}, thread, index(builder, 0),
              dsl::cast<std::int32_t>(spans.count()), scan.zero());
  });
  for_blocks(builder, spans.count(), [&](const BlockThread& thread) {
    const Number start = starts[thread.block];
    auto of_tiles = builder.variable(scan.zero());
    spans.for_tiles(thread.block, [&](const Index& first, const Int& count) {
      of_tiles = of_tiles + scan_tile(scan, thread, first, count, start + of_tiles);
    });
  });
}

}  // namespace taichi_lite::ops::sorting
