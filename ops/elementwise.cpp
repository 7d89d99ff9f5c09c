#include "taichi_lite/ops/elementwise.h"

#include "taichi_lite/ops/walk.h"

namespace taichi_lite::ops {
namespace {

// One thread copies this much in less time than it takes to start a kernel on several.
constexpr std::int64_t small_copy_bytes = 1 << 16;

// Long division in base 2^32, rounding down.
Number divide_halves(const Number& high, const Number& low, const Number& count) {
  const Number quotient = dsl::floor_div(high, count);
  const Number rest =
      (dsl::cast(high - (quotient * count), DType::u64) << 32) + dsl::cast(low, DType::u64);
  return (quotient << 32) + dsl::cast(rest / dsl::cast(count, DType::u64), DType::i64);
}

Number quotient_of(DType dtype, const Number& total, const Number& high, const Number& count) {
  if (is_float(dtype)) return total / dsl::cast(count, total.dtype());
  const Number divisor = dsl::cast(count, DType::i64);
  return bit_width(dtype) == 64 ? divide_halves(high, total, divisor)
                                : dsl::floor_div(total, divisor);
}

}  // namespace

void for_each_element(Context& context, std::string_view name, int choice,
                      std::initializer_list<const Array*> arrays,
                      const std::function<void(const Lines&)>& body) {
  const auto generate = [&](const WalkKernel& kernel) {
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) { body(operands); });
    return std::nullopt;
  };
  Walk((*arrays.begin())->extents, arrays).run(context, name, {choice}, {}, generate);
}

void convert(Context& context, const Array& target, const Array& source, Part part) {
  const auto generate = [part](const WalkKernel& kernel) {
    kernel.for_each([part](const Number& position, const Lines& operands) {
      const Line& result = operands[0];
      const Number value = operands[1].value();
      result.place() = part_of(part, result.dtype(), value, position, value);
    });
    return std::nullopt;
  };
  Walk(target.extents, {&target, &source})
      .run(context, "convert", {static_cast<int>(part)}, {}, generate);
}

Array copy_of(Context& context, const Array& source) {
  Array copy = context.allocate_uncleared(source.dtype, source.extents);
  const std::int64_t bytes = source.count() * byte_size(source.dtype);
  if (source.is_contiguous() && context.is_gpu()) {
    context.device().copy_within(copy.address, source.address, bytes);
  } else if (source.is_contiguous() && bytes <= small_copy_bytes) {
    context.device().copy_from_host(copy.address, source.address, bytes);
  } else {
    const DType word = unsigned_integer(bit_width(source.dtype));
    convert(context, copy.as(word), source.as(word));
  }
  return copy;
}

Array full(Context& context, DType dtype, Bits value, const Sizes& extents) {
  const bool is_small = product(extents) * byte_size(dtype) <= small_copy_bytes;
  // Untouched pages of zeros would fault twice, when a total is read and again when it is written.
  if (value == 0 && (is_small || context.is_gpu())) return context.allocate(dtype, extents);
  return copy_of(context, Array::filled(dtype, value, extents));
}

void finish(Context& context, const Array& target, const Totals& totals, bool divide,
            std::int64_t extra_count) {
  const auto generate = [divide](const WalkKernel& kernel) {
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) {
      const Line& result = operands[0];
      const Line& high_half = operands[2];
      const DType dtype = result.dtype();
      const Number total = operands[1].value();
      const Number count = operands[3].value();
      const Number reduced = divide ? quotient_of(dtype, total, high_half.value(),
                                                  count + kernel.scalar("extra_count"))
                                    : total;
      // A choice of values vectorises on every processor, and a masked store of small ones does
      // not.
      result.place() =
          dsl::select(count == 0, result.value(), narrowed(kernel.builder(), reduced, dtype));
    });
    return std::nullopt;
  };
  Walk(target.extents, {&target, &totals.values, &totals.high_halves, &totals.counts})
      .run(context, "finish", {divide}, {{"extra_count", extra_count}}, generate);
}

Array mean_of(Context& context, const Plan& plan, const std::function<Array(Fold)>& sum,
              const Array& counts) {
  const Array totals = sum(plan.fold());
  const Sizes& extents = totals.extents;
  const Array high = plan.in_halves ? sum(high_sum) : Array::filled(DType::i64, 0, extents);
  // Totals that have the result's type are divided where they are.
  const bool is_in_place = plan.total == plan.stored;
  const Array means = is_in_place ? totals : context.allocate_uncleared(plan.stored, extents);
  const Array apart = is_in_place ? Array::filled(plan.total, 0, extents) : totals;
  const Array divisors = counts.resized(extents);
  const auto generate = [is_in_place](const WalkKernel& kernel) {
    kernel.for_each([&](const Number& /*position*/, const Lines& operands) {
      const Line& mean = operands[0];
      const Number total = operands[is_in_place ? 0 : 1].value();
      const Number count = dsl::max(operands[3].value(), 1);
      const Number quotient = quotient_of(mean.dtype(), total, operands[2].value(), count);
      mean.place() = narrowed(kernel.builder(), quotient, mean.dtype());
    });
    return std::nullopt;
  };
  Walk(extents, {&means, &apart, &high, &divisors}).run(context, "mean", {}, {}, generate);
  return means;
}

void discard_ties(Context& context, const Array& arg, const Array& start, const Array& best) {
  for_each_element(context, "discard_ties", 0, {&arg, &start, &best}, [](const Lines& operands) {
    const Line& winner = operands[0];
    const Line& before = operands[1];
    const Line& after = operands[2];
    winner.place() = dsl::select(is_tie(before.value(), after.value()), -1, winner.value());
  });
}

}  // namespace taichi_lite::ops
