#include "taichi_lite/ops/segments.h"

#include <algorithm>
#include <bit>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

// When a segment has more rows than this, the whole blocks of rows within each segment are reduced
// first, in parallel, and then the whole groups of blocks. Blocks are small, so that even one
// segment gives a GPU enough threads. Only lengths decide all this, so the result is the same on
// every backend.
constexpr std::int64_t longest_serial_segment = 2048;
constexpr int block_shift = 8;
constexpr int least_grouped_bits = 10;  // of a segment's number of blocks
constexpr int no_groups = 48;           // as a shift, it makes a group longer than any segment

// The operands of the kernels below.
enum : std::uint8_t { target, bounds, source, other, partials };

// The running result of one column of one segment, which stays in a register.
class Total {
 public:
  Total(dsl::Builder& builder, Fold fold, DType dtype, const Lines& operands, const Number& segment)
      : builder_(builder),
        fold_(fold),
        operands_(operands),
        other_(fold.part == Part::product ? segment : operands[other][segment]),
        value_(builder.variable(constant(builder, dtype, identity(fold.combine, dtype)))) {}

  void add_rows(const Number& begin, const Number& end) {
    builder_.serial_for(dsl::range(begin, end), [&](const Number& row) {
      add(part_of(fold_.part, value_.dtype(), operands_[source][row], row,
                  fold_.part == Part::product ? operands_[other][row] : other_));
    });
  }
  void add_partials(const Number& begin, const Number& end) {
    builder_.serial_for(dsl::range(begin, end),
                        [&](const Number& number) { add(operands_[partials][number]); });
  }
  [[nodiscard]] Number value() const { return value_; }

 private:
  void add(const Number& next) { value_ = combined(fold_.combine, value_, next); }

  dsl::Builder& builder_;
  Fold fold_;
  const Lines& operands_;
  Number other_;  // the segment's own, for a part that reads it
  dsl::Variable<dsl::Dynamic> value_;
};

// The bounds were checked, but another thread may have changed them since.
Number bound_at(const Lines& operands, const Number& number) {
  return dsl::clamp(index_at(operands[bounds], number), 0, operands[source].length());
}

// The whole pieces of 2^shift items within [begin, end). There is none if `first` is `last`.
struct Pieces {
  Pieces(const Number& begin, const Number& end, const Number& shift)
      : first(((begin - 1) >> shift) + 1), last(dsl::max(end >> shift, first)) {}

  Number first;
  Number last;
};

// Reduces the blocks, or else the groups, that lie within one segment.
std::optional<Number> trace_partials(const WalkKernel& kernel, Fold fold, bool of_groups) {
  dsl::Builder& builder = kernel.builder();
  const Number shift = of_groups ? kernel.scalar("group_shift") : kernel.integer(0);
  kernel.for_each([&](const Number& piece, const Lines& operands) {
    const Number first_block = piece << shift;
    const Number last_block = (piece + 1) << shift;
    const Number begin = first_block << block_shift;
    const Number end = last_block << block_shift;
    const Number segment = count_below(builder, operands[bounds], begin + 1) - 1;
    builder.if_(is_within(segment, operands[bounds].length() - 1), [&] {
      builder.if_(end <= bound_at(operands, segment + 1), [&] {
        Total total(builder, fold, operands[target].dtype(), operands, segment);
        of_groups ? total.add_partials(first_block, last_block) : total.add_rows(begin, end);
        operands[target].at(piece) = total.value();
      });
    });
  });
  return std::nullopt;
}

std::optional<Number> trace_segments(const WalkKernel& kernel, Fold fold, bool has_blocks) {
  dsl::Builder& builder = kernel.builder();
  kernel.for_each([&](const Number& segment, const Lines& operands) {
    const Number begin = bound_at(operands, segment);
    const Number end = bound_at(operands, segment + 1);
    Total total(builder, fold, operands[partials].dtype(), operands, segment);
    const auto add_rows = [&] { total.add_rows(begin, end); };
    const auto add_pieces = [&] {
      const Number& shift = kernel.scalar("group_shift");
      const Number& group_start = kernel.scalar("group_start");
      const Pieces blocks(begin, end, kernel.integer(block_shift));
      const Pieces groups(blocks.first, blocks.last, shift);
      total.add_rows(begin, dsl::min(blocks.first << block_shift, end));
      total.add_partials(blocks.first, dsl::min(groups.first << shift, blocks.last));
      total.add_partials(group_start + groups.first, group_start + groups.last);
      total.add_partials(groups.last << shift, blocks.last);
      total.add_rows(blocks.last << block_shift, end);
    };
    has_blocks ? builder.if_(end - begin < (1 << block_shift), add_rows, add_pieces) : add_rows();
    const DType dtype = operands[target].dtype();
    const Number if_empty = dsl::bit_cast(
        dsl::cast(kernel.scalar("if_empty"), unsigned_integer(bit_width(dtype))), dtype);
    operands[target].at(segment) =
        dsl::select(begin < end, narrowed(builder, total.value(), dtype), if_empty);
  });
  return std::nullopt;
}

// Groups of about the root of the longest segment's blocks balance the last two passes.
int group_shift_for(std::int64_t longest) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<Bits>(longest >> block_shift)));
  return bits < least_grouped_bits ? no_groups : bits / 2;
}

void require_rows(const Array& src) {
  if (src.rank() == 0) throw Error(ErrorKind::argument, "src must have at least one axis");
}

}  // namespace

Segments::Segments(Context& context, const Array& indptr, int axis, std::int64_t longest)
    : context_(context),
      indptr_(indptr),
      axis_(axis),
      has_blocks_(longest > longest_serial_segment),
      group_shift_(group_shift_for(longest)) {}

Array Segments::reduce(const Array& source, const Reduction& reduction) const {
  const Fold fold = reduction.fold;
  const int combine = static_cast<int>(fold.combine);
  const int part = static_cast<int>(fold.part);
  const Sizes extents = source.extents.with(axis_, indptr_.extents[axis_] - 1);
  const Array indptr = indptr_.resized(extents.with(axis_, indptr_.extents[axis_]));
  const Array unused = Array::filled(reduction.total, 0, extents);
  const Array* const others = reduction.other != nullptr ? reduction.other : &unused;
  const std::int64_t block_count = source.extents[axis_] >> block_shift;
  const std::int64_t group_count = block_count >> group_shift_;
  const auto reduce_pieces = [&](const Array& pieces, const Array& earlier, bool of_groups) {
    Walk walk(extents, {&pieces, &indptr, &source, others, &earlier}, axis_, pieces.extents[axis_]);
    walk.has_inner_loops(context_, of_groups ? earlier.count() : source.count(), 32);
    walk.run(context_, "reduce_pieces", {combine, part, of_groups}, {{"group_shift", group_shift_}},
             [&](const WalkKernel& kernel) { return trace_partials(kernel, fold, of_groups); });
  };
  std::optional<Array> totals;  // of the blocks, and then of the groups
  if (has_blocks_) {
    totals = context_.allocate_uncleared(reduction.total,
                                         extents.with(axis_, block_count + group_count));
    const Array blocks = totals->sliced(axis_, 0, block_count);
    reduce_pieces(blocks, unused, false);
    reduce_pieces(totals->sliced(axis_, block_count, group_count), blocks, true);
  }
  Array result = fold.gives_ranks() ? context_.allocate_temporary(reduction.result, extents)
                                    : context_.allocate_uncleared(reduction.result, extents);
  Walk walk(extents, {&result, &indptr, &source, others, totals ? &*totals : &unused}, axis_,
            extents[axis_]);
  walk.has_inner_loops(context_, source.count() + result.count(), 32);
  walk.run(context_, "reduce_segments", {combine, part, has_blocks_},
           {{"group_shift", group_shift_},
            {"group_start", block_count},
            {"if_empty", static_cast<std::int64_t>(reduction.if_empty)}},
           [&](const WalkKernel& kernel) { return trace_segments(kernel, fold, has_blocks_); });
  return result;
}

Array Segments::lengths(DType dtype) const {
  const std::int64_t count = indptr_.extents[axis_] - 1;
  Array result = context_.allocate_uncleared(dtype, indptr_.extents.with(axis_, count));
  const Array ends = indptr_.sliced(axis_, 1, count);
  for_each_element(context_, "segment_lengths", 0, {&result, &indptr_, &ends},
                   [](const Lines& operands) {
                     operands[0].place() =
                         dsl::cast(operands[2].value() - operands[1].value(), operands[0].dtype());
                   });
  return result;
}

Reduced segment_csr(Context& context, const Array& src, const Array& indptr, Reduce reduce,
                    bool return_arg) {
  require_rows(src);
  if (reduce == Reduce::none) throw Error(ErrorKind::argument, "segments need a reduction");
  require_indptr(indptr);
  const std::int64_t longest = check_bounds(context, indptr, 0, src.extents[0]);
  const Plan plan(reduce, src.dtype, return_arg, longest);
  const Array stored = src.as(plan.stored);
  const Array bounds = indptr.spread(0, src.extents).without_repeats(0);
  const Segments segments(context, bounds, 0, longest);
  if (reduce == Reduce::mean) {
    const auto sum = [&](Fold fold) {
      return segments.reduce(stored, {fold, plan.total, plan.total});
    };
    return {mean_of(context, plan, sum, segments.lengths(DType::i64))};
  }

  const Bits if_empty = reduce == Reduce::mul ? identity(Combine::mul, plan.stored) : 0;
  Reduced result{segments.reduce(stored, {plan.fold(), plan.total, plan.stored, if_empty})};
  if (return_arg) {
    result.arg =
        segments.reduce(stored, {first_winner, DType::u64, DType::i64, ~Bits{0}, &result.values});
  }
  result.values.dtype = src.dtype;
  return result;
}

Reduced segment_coo(Context& context, const Array& src, const Array& index,
                    std::optional<std::int64_t> dim_size, Reduce reduce, bool return_arg) {
  require_rows(src);
  require_integers(index, "index");
  if (index.extents != Sizes{src.extents[0]}) {
    throw Error(ErrorKind::argument,
                concatenate("index must have one entry for each row of src, but index has shape ",
                            describe(index.extents), " and src ", describe(src.extents)));
  }
  return segment_csr(context, src, indptr_of(context, index, dim_size), reduce, return_arg);
}

}  // namespace taichi_lite::ops
