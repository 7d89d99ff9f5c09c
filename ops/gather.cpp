#include <limits>
#include <utility>

#include "taichi_lite/ops/bucket_gather.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/ops.h"
#include "taichi_lite/ops/spread.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

// Gives false if an index is out of range.
bool take(Context& context, const Array& result, const Array& input, int axis, const Array& index) {
  const Array source = as_words(input);
  if (gains_from_buckets(context, result, input, axis, index)) {
    return gather_by_bucket(context, as_words(result), source, axis, index);
  }
  return spread_by_index(context, {"gather", as_words(result), axis, {}, {&source}, group_value},
                         index);
}

// The first `depth` axes of `data` as one, and where each tuple of `indices` points along that.
std::pair<Array, Array> rows_of(Context& context, const Array& data, const Array& indices,
                                int depth) {
  const Sizes extents(data.extents.before(depth));
  if (const std::optional<Array> rows = data.flattened(depth)) {
    const Sizes weights = Array::contiguous(nullptr, data.dtype, extents).strides;
    return {*rows, weigh_tuples(context, indices, data.extents, weights, 0)};
  }
  // Whatever their strides, the axes act as one that steps through their span.
  const auto [count, below] = Array{.extents = extents, .strides = data.strides}.span();
  Array source{data.address - (below * byte_size(data.dtype)), data.dtype, {count}, {1}};
  source.extents.append(data.extents.from(depth));
  source.strides.append(data.strides.from(depth));
  return {source, weigh_tuples(context, indices, data.extents, data.strides, below)};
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
  Array result =
      context.allocate_uncleared(input.dtype, is_spread ? positions.extents : index.extents);
  const AxisIndex checks{given, axis, source.extents[axis]};
  if (result.count() == 0) checks.check(context);
  if (!take(context, at_least_1d(result), source, axis, positions)) checks.refuse(context);
  return result;
}

Array gather_nd(Context& context, const Array& data, const Array& indices) {
  const Sizes shape = selected_shape(indices, data.extents);
  const int batch = indices.rank() - 1;
  const auto depth = static_cast<int>(indices.extents[batch]);
  const auto [source, offsets] = rows_of(context, data, indices, depth);
  Array result = context.allocate_uncleared(data.dtype, shape);
  const Array rows = *result.flattened(batch);
  expect(take(context, rows, source, 0, offsets.spread(0, rows.extents)),
         "checked indices lie within the array's span");
  return result;
}

Array gather_csr(Context& context, const Array& src, const Array& indptr) {
  require_indptr(indptr);
  check_bounds(context, indptr, 0, std::numeric_limits<std::int64_t>::max() - 1);
  const std::int64_t segments = indptr.extents[0] - 1;
  if (src.rank() == 0 || src.extents[0] != segments) {
    throw Error(ErrorKind::argument,
                concatenate("src must have a row for each of the ", segments,
                            " segments of indptr, but has shape ", describe(src.extents)));
  }
  const std::int64_t last = decode_integer(indptr.dtype, context.read(indptr, segments));
  Array result = context.allocate_uncleared(src.dtype, src.extents.with(0, last));
  const Array source = as_words(src);
  spread_over_segments(context, {"gather", as_words(result), 0, {}, {&source}, group_value},
                       indptr.spread(0, src.extents));
  return result;
}

}  // namespace taichi_lite::ops
