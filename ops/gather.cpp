#include <algorithm>
#include <limits>

#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/ops.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

// The rows of `gather_csr` that one search for a segment serves.
constexpr std::int64_t cpu_block_rows = 256;
constexpr std::int64_t gpu_block_rows = 8;

// Moving values needs no arithmetic, so all the dtypes of one size share a kernel.
Array as_words(const Array& array) { return array.as(unsigned_integer(bit_width(array.dtype))); }

// Gives false if an index is out of range.
bool take(Context& context, const Array& result, const Array& input, int axis, const Array& index) {
  const auto generate = [](const WalkKernel& kernel) {
    dsl::Builder& builder = kernel.builder();
    auto failed = builder.variable(kernel.integer(0));
    kernel.for_each([&](const Number& position, const Lines& operands) {
      const Line& to = operands[0];
      const Line& from = operands[1];
      const Number slot = index_at(operands[2], position);
      builder.if_(
          is_within(slot, from.length()), [&] { to.at(position) = from[slot]; },
          [&] { failed = 1; });
    });
    return Number(failed);
  };
  const Array target = as_words(result);
  const Array source = as_words(input);
  return Walk(result.extents, {&target, &source, &index}, axis, result.extents[axis])
             .run(context, "gather", {}, {}, generate) == 0;
}

// Blocks of rows, and not segments, are shared out, so that long segments delay nothing.
std::optional<Number> trace_repeat(const WalkKernel& kernel) {
  dsl::Builder& builder = kernel.builder();
  kernel.for_each_row([&](const Number& block, const Number& lane, const Lines& operands) {
    const Line& target = operands[0];
    const Line& source = operands[1];
    const Line& bounds = operands[2];
    const Number begin = kernel.scalar("first_row") + (block * kernel.scalar("block_rows"));
    const Number end = dsl::min(begin + kernel.scalar("block_rows"), target.length());
    auto segment = builder.variable(dsl::max(count_below(builder, bounds, begin + 1) - 1, 0));
    auto row = builder.variable(begin);
    const auto fill_segment = [&] {
      const Number stop = dsl::min(index_at(bounds, segment + 1), end);
      kernel.for_columns(lane, [&](const Number& shift) {
        const Number value = source.shifted(shift)[segment];
        const Line column = target.shifted(shift);
        builder.serial_for(dsl::range(row, stop),
                           [&](const Number& each) { column.at(each) = value; });
      });
      row = dsl::max(stop, row);
      segment = segment + 1;
    };
    builder.while_([&] { return (row < end) & (segment < source.length()); }, fill_segment);
  });
  return std::nullopt;
}

}  // namespace

Array gather(Context& context, const Array& input, std::int64_t dim, const Array& index) {
  require_integers(index, "index");
  const Array source = at_least_1d(input);
  const Array given = at_least_1d(index);
  const int axis = axis_for(dim, source.rank());
  const auto mismatch = [&](std::string_view rule) {
    return Error(ErrorKind::argument,
                 concatenate(rule, ", but input has shape ", describe(input.extents), " and index ",
                             describe(index.extents)));
  };
  const bool is_spread = index.rank() == 1 && source.rank() > 1;
  if (!is_spread && given.rank() != source.rank()) {
    throw mismatch("index must have one axis or as many as input");
  }
  const Array positions = is_spread ? given.spread(axis, source.extents) : given;
  for (int each = 0; each < source.rank(); ++each) {
    if (each != axis && positions.extents[each] > source.extents[each]) {
      throw mismatch("index cannot be larger than input on any axis but dim");
    }
  }
  Array result = context.allocate(input.dtype, is_spread ? positions.extents : index.extents);
  const AxisIndex checks{given, axis, source.extents[axis]};
  if (result.count() == 0) checks.check(context);
  if (!take(context, at_least_1d(result), source, axis, positions)) checks.refuse(context);
  return result;
}

Array gather_nd(Context& context, const Array& data, const Array& indices) {
  const Sizes shape = selected_shape(indices, data.extents);
  const int batch = indices.rank() - 1;
  const auto depth = static_cast<int>(indices.extents[batch]);
  // Whatever their strides, the indexed axes act as one that steps through their span.
  const Array indexed{.extents = Sizes(data.extents.before(depth)), .strides = data.strides};
  const auto [count, below] = indexed.span();
  const Array offsets = weigh_tuples(context, indices, data.extents, data.strides, below);
  Array source{data.address - (below * byte_size(data.dtype)), data.dtype, {count}, {1}};
  source.constant = data.constant;
  source.extents.append(data.extents.from(depth));
  source.strides.append(data.strides.from(depth));

  Array result = context.allocate(data.dtype, shape);
  const Array rows = *result.flattened(batch);
  expect(take(context, rows, source, 0, offsets.spread(0, rows.extents)),
         "checked indices lie within the array's span");
  return result;
}

Array gather_csr(Context& context, const Array& src, const Array& indptr) {
  check_indptr(context, indptr, std::numeric_limits<std::int64_t>::max() - 1);
  const std::int64_t segments = indptr.extents[0] - 1;
  if (src.rank() == 0 || src.extents[0] != segments) {
    throw Error(ErrorKind::argument,
                concatenate("src must have a row for each of the ", segments,
                            " segments of indptr, but has shape ", describe(src.extents)));
  }
  const std::int64_t first = decode_integer(indptr.dtype, context.read(indptr, 0));
  const std::int64_t last = decode_integer(indptr.dtype, context.read(indptr, segments));
  Array result = context.allocate(src.dtype, src.extents.with(0, last));
  if (result.count() == 0) return result;

  const Array target = as_words(result);
  const Array source = as_words(src);
  const Array bounds = indptr.spread(0, src.extents);
  const std::int64_t block = context.is_gpu() ? gpu_block_rows : cpu_block_rows;
  Walk walk(result.extents, {&target, &source, &bounds}, 0, (last - first + block - 1) / block);
  walk.has_inner_loops(context, result.count(), 32);
  walk.run(context, "gather_csr", {}, {{"first_row", first}, {"block_rows", block}}, trace_repeat);
  return result;
}

}  // namespace taichi_lite::ops
