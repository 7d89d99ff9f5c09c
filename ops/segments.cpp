#include <algorithm>
#include <bit>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

// When a segment has more rows than this, the whole blocks of rows within each segment are reduced
// first, in parallel. Only lengths decide that, so the result is the same on every backend.
constexpr std::int64_t longest_serial_segment = 2048;
constexpr int least_block_shift = 8;

// The operands of the kernels below.
enum : std::uint8_t { target, bounds, source, best, partials };

// The running result of one column of one segment, which stays in a register.
class Total {
 public:
  Total(dsl::Builder& builder, Fold fold, DType dtype, const Lines& operands, const Number& segment)
      : builder_(builder),
        fold_(fold),
        operands_(operands),
        best_(operands[best][segment]),
        value_(builder.variable(constant(builder, dtype, identity(fold.combine, dtype)))) {}

  void add_rows(const Number& begin, const Number& end) {
    builder_.serial_for(dsl::range(begin, end), [&](const Number& row) {
      add(part_of(fold_.part, value_.dtype(), operands_[source][row], row, best_));
    });
  }
  void add_blocks(const Number& begin, const Number& end) {
    builder_.serial_for(dsl::range(begin, end),
                        [&](const Number& block) { add(operands_[partials][block]); });
  }
  [[nodiscard]] Number value() const { return value_; }

 private:
  void add(const Number& next) { value_ = combined(fold_.combine, value_, next); }

  dsl::Builder& builder_;
  Fold fold_;
  const Lines& operands_;
  Number best_;
  dsl::Variable<dsl::Dynamic> value_;
};

// The bounds were checked, but another thread may have changed them since.
Number bound_at(const Lines& operands, const Number& number) {
  return dsl::clamp(index_at(operands[bounds], number), 0, operands[source].length());
}

std::optional<Number> trace_blocks(const WalkKernel& kernel, Fold fold) {
  dsl::Builder& builder = kernel.builder();
  kernel.for_each([&](const Number& block, const Lines& operands) {
    const Number begin = block << kernel.scalar("block_shift");
    const Number end = (block + 1) << kernel.scalar("block_shift");
    const Number segment = count_below(builder, operands[bounds], begin + 1) - 1;
    builder.if_(is_within(segment, operands[bounds].length() - 1), [&] {
      builder.if_(end <= bound_at(operands, segment + 1), [&] {
        Total total(builder, fold, operands[target].dtype(), operands, segment);
        total.add_rows(begin, end);
        operands[target].at(block) = total.value();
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
    if (has_blocks) {
      const Number& shift = kernel.scalar("block_shift");
      const Number first = ((begin - 1) >> shift) + 1;
      const Number last = dsl::max(end >> shift, first);
      total.add_rows(begin, dsl::min(first << shift, end));
      total.add_blocks(first, last);
      total.add_rows(last << shift, end);
    } else {
      total.add_rows(begin, end);
    }
    const DType dtype = operands[target].dtype();
    const Number if_empty = dsl::bit_cast(
        dsl::cast(kernel.scalar("if_empty"), unsigned_integer(bit_width(dtype))), dtype);
    operands[target].at(segment) =
        dsl::select(begin < end, narrowed(builder, total.value(), dtype), if_empty);
  });
  return std::nullopt;
}

class Segments {
 public:
  Segments(Context& context, const Array& src, const Array& indptr, std::int64_t longest)
      : context_(context),
        source_(src),
        indptr_(indptr),
        bounds_(indptr.spread(0, src.extents)),
        extents_(src.extents.with(0, indptr.extents[0] - 1)),
        has_blocks_(longest > longest_serial_segment),
        // Blocks of about the root of the longest segment balance the two passes.
        block_shift_(std::max(least_block_shift,
                              static_cast<int>(std::bit_width(static_cast<Bits>(longest))) / 2)) {}

  [[nodiscard]] Array zeros() const { return Array::filled(DType::i64, 0, extents_); }

  [[nodiscard]] Array reduce(Fold fold, DType total, DType dtype, Bits if_empty,
                             const Array& best_values) const {
    const int combine = static_cast<int>(fold.combine);
    const int part = static_cast<int>(fold.part);
    Array blocks = Array::filled(total, 0, extents_);
    if (has_blocks_) {
      blocks = context_.allocate(total, extents_.with(0, source_.extents[0] >> block_shift_));
      Walk walk(extents_, {&blocks, &bounds_, &source_, &best_values}, 0, blocks.extents[0]);
      walk.has_inner_loops(context_, source_.count(), 32);
      walk.run(context_, "reduce_blocks", {combine, part}, {{"block_shift", block_shift_}},
               [fold](const WalkKernel& kernel) { return trace_blocks(kernel, fold); });
    }
    Array result = context_.allocate(dtype, extents_);
    Walk walk(extents_, {&result, &bounds_, &source_, &best_values, &blocks}, 0, extents_[0]);
    walk.has_inner_loops(context_, source_.count() + result.count(), 32);
    walk.run(context_, "reduce_segments", {combine, part, has_blocks_},
             {{"block_shift", block_shift_}, {"if_empty", static_cast<std::int64_t>(if_empty)}},
             [&](const WalkKernel& kernel) { return trace_segments(kernel, fold, has_blocks_); });
    return result;
  }

  [[nodiscard]] Array mean(const Plan& plan) const {
    const auto sum = [&](Fold fold) { return reduce(fold, plan.total, plan.total, 0, zeros()); };
    Array result = context_.allocate(source_.dtype, extents_);
    finish(
        context_, result,
        {sum(plan.fold()), plan.in_halves ? sum(high_sum) : zeros(), lengths().spread(0, extents_)},
        true);
    return result;
  }

 private:
  [[nodiscard]] Array lengths() const {
    const auto generate = [](const WalkKernel& kernel) {
      kernel.for_each([](const Number& segment, const Lines& operands) {
        operands[target].at(segment) =
            index_at(operands[bounds], segment + 1) - index_at(operands[bounds], segment);
      });
      return std::nullopt;
    };
    Array result = context_.allocate(DType::i64, {extents_[0]});
    Walk(result.extents, {&result, &indptr_}, 0, extents_[0])
        .run(context_, "segment_lengths", {}, {}, generate);
    return result;
  }

  Context& context_;
  const Array& source_;
  const Array& indptr_;
  Array bounds_;
  Sizes extents_;
  bool has_blocks_;
  int block_shift_;
};

void require_rows(const Array& src) {
  if (src.rank() == 0) throw Error(ErrorKind::argument, "src must have at least one axis");
}

}  // namespace

Reduced segment_csr(Context& context, const Array& src, const Array& indptr, Reduce reduce,
                    bool return_arg) {
  require_rows(src);
  if (reduce == Reduce::none) throw Error(ErrorKind::argument, "segments need a reduction");
  const std::int64_t longest = check_indptr(context, indptr, src.extents[0]);
  const Plan plan(reduce, src.dtype, return_arg, longest);
  const Array stored = src.as(plan.stored);
  const Segments segments(context, stored, indptr, longest);
  if (reduce == Reduce::mean) return {segments.mean(plan)};

  const Bits if_empty = reduce == Reduce::mul ? identity(Combine::mul, plan.stored) : 0;
  Reduced result{segments.reduce(plan.fold(), plan.total, plan.stored, if_empty, segments.zeros())};
  if (return_arg) {
    result.arg = segments.reduce(first_winner, DType::u64, DType::i64, ~Bits{0}, result.values);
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
