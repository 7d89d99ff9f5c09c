#include "taichi_lite/ops/bucket_gather.h"

#include "taichi_lite/ops/buckets.h"
#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/cpu/allocator.h"

namespace taichi_lite::ops {
namespace {

// A usual last-level cache holds less.
constexpr std::int64_t least_table_bytes = std::int64_t{32} << 20;
constexpr std::int64_t least_reads_per_row = 4;
// A wider row repays the wait for its first line.
constexpr std::int64_t widest_row_bytes = 1024;

std::int64_t row_bytes_of(const Array& result, int axis) {
  return product(result.extents.from(axis + 1)) * byte_size(result.dtype);
}

// Otherwise every thread would meet each new page at about the same time, and wait for it.
void touch_pages(Context& context, const Array& result) {
  const std::int64_t step = cpu::page_bytes / byte_size(result.dtype);
  const Array firsts{result.address, result.dtype, {result.count() / step}, {step}};
  convert(context, firsts, Array::filled(firsts.dtype, 0, firsts.extents));
}

void trace_gather(const WalkKernel& kernel, bool streams) {
  kernel.for_each_row([&](const Number& bucket, const Number& lane, const Lines& operands) {
    const Line& result = operands[0];
    const Line& table = operands[1];
    const BucketLines buckets{operands[2], operands[3], table.length()};
    const Number end = buckets.start(bucket + 1);
    const auto copy_row = [&](const Number& entry) {
      const BucketLines::Entry later = buckets[dsl::min(entry + kernel.scalar("ahead"), end - 1)];
      kernel.prefetch_row(table, later.slot);
      if (!streams) kernel.prefetch_row(result, later.position);
      const BucketLines::Entry next = buckets[entry];
      kernel.for_columns(lane, [&](const Number& shift) {
        const Number value = table.shifted(shift)[next.slot];
        if (streams) return result.shifted(shift).stream(next.position, value);
        result.shifted(shift).at(next.position) = value;
      });
    };
    kernel.builder().serial_for(dsl::range(buckets.start(bucket), end), copy_row);
  });
}

}  // namespace

bool gains_from_buckets(const Context& context, const Array& result, const Array& table, int axis,
                        const Array& index) {
  const std::int64_t slots = table.extents[axis];
  if (context.is_gpu() || result.extents[axis] / least_reads_per_row < slots || result.count() == 0)
    return false;
  const std::int64_t row_bytes = row_bytes_of(result, axis);
  return row_bytes >= cpu::cache_line && row_bytes <= widest_row_bytes &&
         slots * row_bytes >= least_table_bytes && Buckets::can_hold(index, axis, slots);
}

bool gather_by_bucket(Context& context, const Array& result, const Array& table, int axis,
                      const Array& index) {
  const std::int64_t row_bytes = row_bytes_of(result, axis);
  const std::optional<Buckets> buckets =
      Buckets::of(context, index, axis, table.extents[axis], row_bytes);
  if (!buckets) return false;
  touch_pages(context, result);
  const Array entries = buckets->entries.spread(axis, result.extents);
  const Array starts = buckets->starts.spread(axis, result.extents);
  Walk walk(result.extents, {&result, &table, &entries, &starts}, axis, buckets->count());
  walk.has_inner_loops(context, result.count(), 32);
  // Part of a cache line is slow to write past the cache.
  const bool streams = walk.columns() * byte_size(result.dtype) % cpu::cache_line == 0;
  walk.run(context, "gather_buckets", {streams}, {{"ahead", walk.prefetch_distance(result.dtype)}},
           [streams](const WalkKernel& kernel) {
             trace_gather(kernel, streams);
             return std::nullopt;
           });
  return true;
}

}  // namespace taichi_lite::ops
