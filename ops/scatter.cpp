#include "taichi_lite/ops/accumulate.h"
#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

void require_same_dtype(const Array& source, std::string_view source_name, const Array& target,
                        std::string_view target_name) {
  if (source.dtype == target.dtype) return;
  throw Error(ErrorKind::type, concatenate(source_name, " has the dtype ", name(source.dtype),
                                           ", but ", target_name, " has ", name(target.dtype)));
}

// The extents that a scatter runs over: the index's, or the source's around a 1-D index.
Sizes extents_of(const Array& input, int axis, const Array& index, const Array& src) {
  require_integers(index, "index");
  require_same_dtype(src, "src", input, "input");
  const auto mismatch = [&](std::string_view rule) {
    return Error(ErrorKind::argument,
                 concatenate(rule, ", but input has shape ", describe(input.extents), ", index ",
                             describe(index.extents), " and src ", describe(src.extents)));
  };
  const bool is_scalar = src.rank() == 0;
  if (!is_scalar && src.rank() != input.rank()) {
    throw mismatch("src must be a scalar or have as many axes as input");
  }
  if (index.rank() != 1 && index.rank() != input.rank()) {
    throw mismatch("index must have one axis or as many as input");
  }
  if (index.rank() != input.rank() && !is_scalar && index.extents[0] != src.extents[axis]) {
    throw mismatch("a 1-D index must have one entry for each position of src along dim");
  }
  const Sizes extents = index.rank() == input.rank()
                            ? index.extents
                            : (is_scalar ? input : src).extents.with(axis, index.extents[0]);
  for (int each = 0; each < input.rank(); ++each) {
    if (!is_scalar && extents[each] > src.extents[each]) {
      throw mismatch("index cannot be larger than src on any axis");
    }
    if (each != axis && extents[each] > input.extents[each]) {
      throw mismatch("what is scattered cannot be larger than input on any axis but dim");
    }
  }
  return extents;
}

Array repeated(const Array& scalar, const Sizes& extents) {
  Array view = scalar;
  view.extents = extents;
  view.strides = Array::filled(scalar.dtype, 0, extents).strides;
  return view;
}

// One scatter whose shapes and dtypes have been checked.
class Scatter {
 public:
  Scatter(Context& context, const Array& input, std::int64_t dim, const Array& index,
          const Array& src, const ScatterOptions& options)
      : context_(context),
        options_(options),
        axis_(axis_for(dim, std::max(input.rank(), 1))),
        given_(at_least_1d(index)),
        extents_(extents_of(at_least_1d(input), axis_, given_, src)),
        checks_{given_, axis_, input.rank() == 0 ? 1 : input.extents[axis_]},
        plan_(options.reduce, input.dtype, options.return_arg, extents_[axis_]),
        index_(given_.rank() == extents_.size() ? given_ : given_.spread(axis_, extents_)),
        source_(src.rank() == 0 ? repeated(src, extents_) : src),
        in_order_(options.deterministic && is_float(plan_.total)) {
    source_.dtype = plan_.stored;
  }
  Scatter(const Scatter&) = delete;
  Scatter& operator=(const Scatter&) = delete;
  ~Scatter() = default;

  // A destination that is `disposable` may be left half done by an error, so its indices are
  // checked by the pass that uses them and not by one before it.
  std::optional<Array> apply(const Array& destination, bool disposable) {
    std::optional<Array> arg;
    if (options_.return_arg) arg = full(context_, DType::i64, ~Bits{0}, destination.extents);
    const Array target = reached(destination.as(plan_.stored));
    const bool is_direct = plan_.total == plan_.stored && options_.reduce != Reduce::mean &&
                           !options_.return_arg && !in_order_;
    is_checked_ = index_.count() == 0 || (is_direct && !disposable);
    if (is_checked_) checks_.check(context_);
    if (index_.count() == 0) return arg;
    if (is_direct) {
      apply_directly(target);
    } else {
      apply_through_totals(target, arg);
    }
    return arg;
  }

 private:
  // The part of an array like the destination that the scatter can change.
  [[nodiscard]] Array reached(const Array& whole) const {
    return at_least_1d(whole).resized(extents_.with(axis_, checks_.limit));
  }

  void run(Accumulation job) {
    job.buckets = &buckets_;
    job.is_checked = is_checked_;
    if (!accumulate(context_, job)) checks_.refuse(context_);
    is_checked_ = true;
  }

  void apply_directly(const Array& target) {
    if (!options_.include_self && plan_.combine != Combine::assign) {
      const Array start =
          Array::filled(plan_.total, identity(plan_.combine, plan_.total), extents_);
      run({target, axis_, index_, start, {Combine::assign}});
    }
    run({target, axis_, index_, source_, plan_.fold()});
  }

  Array total_of(const Array& target, Fold fold) {
    const Bits start = options_.include_self ? 0 : identity(fold.combine, plan_.total);
    Array totals = full(context_, plan_.total, start, target.extents);
    if (options_.include_self) convert(context_, totals, target, fold.part);
    run({totals, axis_, index_, source_, fold, in_order_});
    return totals;
  }

  // Columns that share an index share a count.
  Array count_updates(const Array& target) {
    const Array distinct = index_.without_repeats(axis_);
    const Array counts = full(context_, DType::i64, 0, distinct.extents.with(axis_, checks_.limit));
    run({counts, axis_, distinct, Array::filled(DType::i64, 1, extents_), {Combine::add}});
    return counts.resized(target.extents);
  }

  void apply_through_totals(const Array& target, const std::optional<Array>& arg) {
    const bool is_mean = options_.reduce == Reduce::mean;
    const Totals totals{
        total_of(target, plan_.fold()),
        plan_.in_halves ? total_of(target, high_sum) : Array::filled(DType::i64, 0, target.extents),
        is_mean || !options_.include_self ? count_updates(target)
                                          : Array::filled(DType::i64, 1, target.extents)};
    if (arg) {
      const Array winners = reached(*arg);
      run({winners.as(DType::u64), axis_, index_, source_, first_winner, false, &totals.values});
      if (options_.include_self) discard_ties(context_, winners, target, totals.values);
    }
    finish(context_, target, totals, is_mean, options_.include_self ? 1 : 0);
  }

  Context& context_;
  ScatterOptions options_;
  int axis_;
  Array given_;
  Sizes extents_;
  AxisIndex checks_;
  Plan plan_;
  Array index_;
  Array source_;
  bool in_order_;
  bool is_checked_ = false;
  std::optional<Buckets> buckets_;
};

}  // namespace

Reduced scatter(Context& context, const Array& input, std::int64_t dim, const Array& index,
                const Array& src, const ScatterOptions& options) {
  Scatter job(context, input, dim, index, src, options);
  Reduced result{copy_of(context, input)};
  result.arg = job.apply(result.values, true);
  return result;
}

void require_changeable(const Array& input) {
  if (!input.constant && !input.may_repeat()) return;
  throw Error(ErrorKind::argument,
              "input cannot be changed in place, because several of its elements share memory");
}

std::optional<Array> scatter_(Context& context, const Array& input, std::int64_t dim,
                              const Array& index, const Array& src, const ScatterOptions& options) {
  require_changeable(input);
  const auto apart = [&](const Array& array) {
    if (!array.may_overlap(input)) return array;
    return copy_of(context, array.without_repeats()).resized(array.extents);
  };
  return Scatter(context, input, dim, apart(index), apart(src), options).apply(input, false);
}

Array scatter_nd(Context& context, const Array& data, const Array& indices, const Array& updates,
                 Reduce reduce, bool deterministic) {
  const Sizes shape = selected_shape(indices, data.extents);
  require_same_dtype(updates, "updates", data, "data");
  if (updates.extents != shape) {
    throw Error(ErrorKind::argument, concatenate("updates must have the shape ", describe(shape),
                                                 ", not ", describe(updates.extents)));
  }
  const int batch = indices.rank() - 1;
  const auto depth = static_cast<int>(indices.extents[batch]);
  const Sizes weights =
      Array::contiguous(nullptr, data.dtype, Sizes(data.extents.before(depth))).strides;
  const Array rows = weigh_tuples(context, indices, data.extents, weights, 0);
  std::optional<Array> source = updates.flattened(batch);
  if (!source) source = copy_of(context, updates).flattened(batch);

  Array result = copy_of(context, data);
  const Array target = *result.flattened(depth);
  Scatter(context, target, 0, rows, *source, {.reduce = reduce, .deterministic = deterministic})
      .apply(target, true);
  return result;
}

}  // namespace taichi_lite::ops
