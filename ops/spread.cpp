#include "taichi_lite/ops/spread.h"

#include <algorithm>
#include <array>
#include <span>

#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/walk.h"

namespace taichi_lite::ops {
namespace {

// The positions that one item takes in turn. Blocks of positions, and not segments, are shared out,
// so that long segments delay nothing.
constexpr std::int64_t cpu_block_rows = 256;
constexpr std::int64_t gpu_block_rows = 8;
// With one column, SIMD lanes take neighbouring positions. Most segments of a graph then fit one
// masked vector, and end no loop at a point that the processor cannot predict.
constexpr int axis_lanes = 16;
// Rows of groups are prefetched once they leave the nearest caches.
constexpr std::int64_t cached_bytes = 1 << 20;

// The operands of one job, as its kernel sees them.
class SpreadLines {
 public:
  SpreadLines(const Spread& job, const Lines& operands)
      : formula_(job.formula),
        result_(operands[0]),
        positions_(operands[1]),
        own_(std::span(operands).subspan(2, job.own.size())),
        group_(std::span(operands).last(job.group.size())) {}

  [[nodiscard]] const Line& result() const { return result_; }
  [[nodiscard]] const Line& positions() const { return positions_; }
  [[nodiscard]] std::span<const Line> group() const { return group_; }

  [[nodiscard]] std::vector<Number> of_group(const Number& slot, const Number& shift) const {
    return read(group_, slot, shift);
  }
  void store(const Number& position, const std::vector<Number>& group, const Number& shift) const {
    const Number value = formula_({position, read(own_, position, shift), group});
    result_.shifted(shift).at(position) = dsl::cast(value, result_.dtype());
  }

 private:
  static std::vector<Number> read(std::span<const Line> lines, const Number& at,
                                  const Number& shift) {
    std::vector<Number> values;
    for (const Line& line : lines) values.push_back(line.shifted(shift)[at]);
    return values;
  }

  Spread::Formula formula_;
  const Line& result_;
  const Line& positions_;
  std::span<const Line> own_;
  std::span<const Line> group_;
};

Walk walk_of(const Spread& job, const Array& positions, std::int64_t block_rows) {
  std::array<const Array*, 6> operands{&job.result, &positions};
  auto* const end =
      std::ranges::copy(job.group, std::ranges::copy(job.own, operands.data() + 2).out).out;
  return {job.result.extents, std::span(operands.data(), end), job.axis,
          divide_up(job.result.extents[job.axis], block_rows)};
}

// Each element reads its own index.
std::optional<Number> trace_elements(const WalkKernel& kernel, const Spread& job, bool is_checked) {
  auto failed = kernel.builder().variable(kernel.integer(0));
  kernel.for_each([&](const Number& position, const Lines& operands) {
    const SpreadLines lines(job, operands);
    const Number slot = index_at(lines.positions(), position);
    const Number no_shift = kernel.integer(0);
    kernel.builder().if_(
        is_within(slot, lines.group()[0].length()),
        [&] { lines.store(position, lines.of_group(slot, no_shift), no_shift); },
        [&] {
          if (!is_checked) failed = 1;
        });
  });
  return is_checked ? std::nullopt : std::optional<Number>(failed);
}

// The columns of a row share an index.
Number trace_rows(const WalkKernel& kernel, const Spread& job, bool prefetches) {
  dsl::Builder& builder = kernel.builder();
  auto failed = builder.variable(kernel.integer(0));
  kernel.for_each_row([&](const Number& block, const Number& lane, const Lines& operands) {
    const SpreadLines lines(job, operands);
    const Number& length = lines.result().length();
    const Number begin = block * cpu_block_rows;
    const auto fill_row = [&](const Number& position) {
      if (prefetches) {
        const Number later = dsl::min(position + kernel.scalar("ahead"), length - 1);
        for (const Line& line : lines.group()) {
          kernel.prefetch_row(line, index_at(lines.positions(), later));
        }
      }
      const Number slot = index_at(lines.positions(), position);
      const auto store = [&](const Number& shift) {
        lines.store(position, lines.of_group(slot, shift), shift);
      };
      builder.if_(
          is_within(slot, lines.group()[0].length()), [&] { kernel.for_columns(lane, store); },
          [&] { failed = 1; });
    };
    builder.serial_for(dsl::range(begin, dsl::min(begin + cpu_block_rows, length)), fill_row);
  });
  return failed;
}

void trace_segments(const WalkKernel& kernel, const Spread& job, bool along_axis) {
  dsl::Builder& builder = kernel.builder();
  kernel.for_each_row([&](const Number& block, const Number& lane, const Lines& operands) {
    const SpreadLines lines(job, operands);
    const Line& bounds = lines.positions();
    const Number segments = bounds.length() - 1;
    const Number begin = block * kernel.scalar("block_rows");
    const Number end = dsl::min(begin + kernel.scalar("block_rows"), lines.result().length());
    const Number first = dsl::clamp(index_at(bounds, kernel.integer(0)), begin, end);
    const Number last = dsl::clamp(index_at(bounds, segments), first, end);

    const auto for_elements = [&](const Number& from, const Number& to, const auto& body) {
      builder.serial_for(
          dsl::range(from, to, along_axis ? axis_lanes : 1), [&](const Number& position) {
            if (along_axis) {
              return builder.if_(position + lane < to,
                                 [&] { body(position + lane, kernel.integer(0)); });
            }
            kernel.for_columns(lane, [&](const Number& shift) { body(position, shift); });
          });
    };
    const auto clear = [&](const Number& position, const Number& shift) {
      lines.result().shifted(shift).at(position) = constant(builder, lines.result().dtype(), 0);
    };
    for_elements(begin, first, clear);
    for_elements(last, end, clear);

    auto segment = builder.variable(dsl::max(count_below(builder, bounds, first + 1) - 1, 0));
    auto row = builder.variable(first);
    const auto fill_segment = [&] {
      const Number stop = dsl::min(index_at(bounds, segment + 1), last);
      for_elements(row, stop, [&](const Number& position, const Number& shift) {
        lines.store(position, lines.of_group(segment, shift), shift);
      });
      row = dsl::max(stop, row);
      segment = segment + 1;
    };
    builder.while_([&] { return (row < last) & (segment < segments); }, fill_segment);
  });
}

}  // namespace

bool spread_by_index(Context& context, const Spread& job, const Array& index, bool is_checked) {
  const Walk elements = walk_of(job, index, 1);
  if (context.is_gpu() || elements.columns() == 1 || !elements.is_same_in_every_column(1)) {
    const auto generate = [&](const WalkKernel& kernel) {
      return trace_elements(kernel, job, is_checked);
    };
    return elements.run(context, job.name, {0, is_checked}, {}, generate) == 0;
  }
  Walk rows = walk_of(job, index, cpu_block_rows);
  rows.has_inner_loops(context, job.result.count(), 32);
  const Array& values = **job.group.begin();
  const bool prefetches =
      values.extents[job.axis] * rows.columns() * byte_size(values.dtype) > cached_bytes;
  return rows.run(context, job.name, {1, prefetches},
                  {{"ahead", rows.prefetch_distance(values.dtype) / 2}},
                  [&](const WalkKernel& kernel) { return trace_rows(kernel, job, prefetches); }) ==
         0;
}

void spread_over_segments(Context& context, const Spread& job, const Array& bounds) {
  const std::int64_t block_rows = context.is_gpu() ? gpu_block_rows : cpu_block_rows;
  Walk walk = walk_of(job, bounds, block_rows);
  walk.has_inner_loops(context, job.result.count(), 32);
  const bool along_axis = !context.is_gpu() && walk.columns() == 1;
  if (along_axis) walk.has_lanes_along_axis(axis_lanes);
  walk.run(context, job.name, {2, 0}, {{"block_rows", block_rows}}, [&](const WalkKernel& kernel) {
    trace_segments(kernel, job, along_axis);
    return std::nullopt;
  });
}

}  // namespace taichi_lite::ops
