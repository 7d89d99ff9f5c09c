#include "taichi_lite/ops/buckets.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/walk.h"

namespace taichi_lite::ops {
namespace {

constexpr std::int64_t bucket_bytes = 384 << 10;
// Sorting writes to every bucket at once, and each of those streams takes a cache line.
constexpr std::int64_t most_buckets = 2048;
constexpr std::int64_t least_buckets_per_thread = 16;
// Slots go to buckets in short runs, by a hash. Whole ranges would leave one bucket with most of
// the work where nodes are numbered by their degree.
constexpr std::int64_t run_bytes = 2048;
constexpr std::uint32_t golden_ratio = 0x9e3779b1;
constexpr std::int64_t least_positions_per_part = 1 << 13;

int log2_up(std::int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<Bits>(value - 1)));
}

// Runs `body(position, slot, cursor, entries)` over one part of the index for each item, and
// advances the cursor, which is the part's own for the slot's bucket.
template <typename Body>
void for_each_position(const WalkKernel& kernel, const Body& body) {
  const auto shift = [&](std::string_view name) {
    return dsl::cast(kernel.scalar(name), DType::u32);
  };
  kernel.for_each([&](const Number& part, const Lines& operands) {
    const Line& index = operands[0];
    const Number begin = part * kernel.scalar("positions");
    const Number end = dsl::min(begin + kernel.scalar("positions"), index.length());
    const Number first_cursor = part * kernel.scalar("buckets");
    kernel.builder().serial_for(dsl::range(begin, end), [&](const Number& position) {
      const Number slot = index_at(index, position);
      const Number run = dsl::cast(slot, DType::u32) >> shift("run_shift");
      const Number bucket = dsl::cast((run * golden_ratio) >> shift("hash_shift"), DType::i64);
      const Number cursor = operands[1][first_cursor + bucket];
      operands[1].at(first_cursor + bucket) = cursor + 1;
      body(position, slot, cursor, operands[2]);
    });
  });
}

// It gives 1 if an index is out of range.
std::optional<Number> trace_count(const WalkKernel& kernel) {
  auto failed = kernel.builder().variable(kernel.integer(0));
  for_each_position(kernel, [&](const Number& /*position*/, const Number& slot,
                                const Number& /*cursor*/, const Line& /*entries*/) {
    kernel.builder().if_(!is_within(slot, kernel.scalar("slot_count")), [&] { failed = 1; });
  });
  return Number(failed);
}

std::optional<Number> trace_place(const WalkKernel& kernel) {
  for_each_position(kernel, [&](const Number& position, const Number& slot, const Number& cursor,
                                const Line& entries) {
    // The processor follows only a few of these streams by itself.
    entries.prefetch(cursor + 16, kernel.integer(0));
    entries.at(dsl::min(cursor, entries.length() - 1)) = (position << 32) | slot;
  });
  return std::nullopt;
}

}  // namespace

bool Buckets::can_hold(const Array& index, int axis, std::int64_t slot_count) {
  const std::int64_t limit = std::int64_t{1} << 32;
  const std::int64_t positions = index.extents[axis];
  return index.without_repeats(axis).count() == positions && positions <= limit &&
         slot_count <= limit;
}

std::optional<Buckets> Buckets::of(Context& context, const Array& index, int axis,
                                   std::int64_t slot_count, std::int64_t row_bytes) {
  const std::int64_t positions = index.extents[axis];
  const Array line{index.address,         index.dtype, {positions},
                   {index.strides[axis]}, {},          index.constant};
  const std::int64_t wanted = std::max(std::min(slot_count, positions) * row_bytes / bucket_bytes,
                                       context.threads() * least_buckets_per_thread);
  const int bits = log2_up(std::min(wanted, most_buckets));
  const std::int64_t count = std::int64_t{1} << bits;
  const std::int64_t run = std::min(divide_up(run_bytes, row_bytes), divide_up(slot_count, count));
  const std::int64_t parts =
      std::min<std::int64_t>(context.threads(), divide_up(positions, least_positions_per_part));

  const Array cursors = context.allocate(DType::i64, {parts * count});
  Buckets buckets{context.allocate_temporary(DType::i64, {positions}),
                  context.allocate_uncleared(DType::i64, {count + 1})};
  Walk walk(line.extents, {&line, &cursors, &buckets.entries}, 0, parts);
  walk.has_inner_loops(context, positions, 1);
  const std::initializer_list<ScalarArgument> scalars = {{"positions", divide_up(positions, parts)},
                                                         {"buckets", count},
                                                         {"run_shift", log2_up(run)},
                                                         {"hash_shift", 32 - bits},
                                                         {"slot_count", slot_count}};
  if (walk.run(context, "count_buckets", {}, scalars, trace_count) != 0) return std::nullopt;

  auto* const cursor = reinterpret_cast<std::int64_t*>(cursors.address);
  auto* const starts = reinterpret_cast<std::int64_t*>(buckets.starts.address);
  std::int64_t next = 0;
  for (std::int64_t bucket = 0; bucket < count; ++bucket) {
    starts[bucket] = next;
    for (std::int64_t part = 0; part < parts; ++part) {
      next += std::exchange(cursor[(part * count) + bucket], next);
    }
  }
  starts[count] = next;
  walk.run(context, "fill_buckets", {}, scalars, trace_place);
  return buckets;
}

BucketLines::Entry BucketLines::operator[](const Number& number) const {
  const Number entry = entries[number];
  const std::int64_t low_half = 0xffffffff;
  return {dsl::min((entry >> 32) & low_half, entries.length() - 1),
          dsl::min(entry & low_half, slot_count - 1)};
}

}  // namespace taichi_lite::ops
