#include "taichi_lite/ops/group_reductions.h"

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/ranks.h"

namespace taichi_lite::ops::grouped {
namespace {

using Each = Groups::Each;
using Inputs = Spread::Inputs;

Array for_each_group(const Groups& groups, DType dtype) {
  return groups.context().allocate_uncleared(dtype, groups.extents(Each::group));
}

Array fold_of(Groups& groups, const Array& src, Reduce reduce) {
  const Plan plan(reduce, src.dtype, false, groups.member_count());
  const Array totals = groups.reduce(src.as(plan.stored), plan.fold(), plan.total);
  if (src.dtype == DType::u1) {
    // "All" is a minimum of bytes, whose identity is 255.
    for_each_element(groups.context(), "to_boolean", 0, {&totals}, [](const Lines& operands) {
      operands[0].place() = dsl::cast(operands[0].value() & 1, DType::u8);
    });
  }
  if (plan.total == plan.stored) return totals.as(src.dtype);
  Array result = for_each_group(groups, src.dtype);
  convert(groups.context(), result, totals);
  return result;
}

// Floats are summed as for a sum, which is what torch_scatter does, and not in f64.
Results mean_as(Groups& groups, const Array& src, DType dtype) {
  Plan plan(Reduce::mean, dtype, false, groups.member_count());
  if (is_float(dtype)) plan.total = wide(dtype);
  const auto sum = [&](Fold fold) { return groups.reduce(src, fold, plan.total); };
  Array counts = groups.sizes();
  return {mean_of(groups.context(), plan, sum, counts), counts};
}

// An array that is given, or else one that repeats this value.
Array given_or(Arrays arrays, std::size_t number, const Groups& groups, DType dtype, Bits value) {
  if (number < arrays.size()) return arrays[number];
  return Array::filled(dtype, value, groups.extents(Each::group));
}

}  // namespace

Results gather(Groups& groups, Arrays arrays) {
  const Array words = as_words(arrays[0]);
  return {groups.spread("gather", words.dtype, {}, {&words}, group_value).as(arrays[0].dtype)};
}

Results sum(Groups& groups, Arrays arrays) { return {fold_of(groups, arrays[0], Reduce::add)}; }

Results product(Groups& groups, Arrays arrays) { return {fold_of(groups, arrays[0], Reduce::mul)}; }

Results mean(Groups& groups, Arrays arrays) { return mean_as(groups, arrays[0], arrays[0].dtype); }

Results extremes(Groups& groups, const Array& src, Combine best, bool as_i64) {
  const Array stored = src.dtype == DType::u1 ? src.as(DType::u8) : src;
  const DType dtype = stored.dtype;
  const bool is_max = best == Combine::max;
  const Array nobody = Array::filled(DType::i64, static_cast<Bits>(groups.member_count()),
                                     groups.extents(Each::group));
  const DType positions = as_i64 ? DType::i64 : groups.counting_type();
  if (has_ranks(dtype, groups.member_count())) {
    const Array ranks = groups.reduce(
        stored, {Combine::max, is_max ? Part::high_rank : Part::low_rank}, DType::i64);
    const Array values = for_each_group(groups, dtype);
    const Array winners = for_each_group(groups, positions);
    const auto unpack = [&](const Lines& operands) {
      const Number rank = operands[2].value();
      const Number none = is_lowest_rank(rank);
      operands[0].place() =
          dsl::cast(dsl::select(none, 0, value_of_rank(rank, dtype, best)), dtype);
      operands[1].place() =
          dsl::cast(dsl::select(none, operands[3].value(), position_of_rank(rank)), positions);
    };
    for_each_element(groups.context(), "unpack_ranks", is_max, {&values, &winners, &ranks, &nobody},
                     unpack);
    return {values.as(src.dtype), winners};
  }
  const Array values = groups.reduce(
      stored, {best, is_max ? Part::number_or_lowest : Part::number_or_highest}, dtype);
  const Array firsts =
      groups.reduce(stored, {Combine::min, Part::winner_and_sign}, DType::u64, &values)
          .as(DType::i64);
  const Array winners = for_each_group(groups, positions);
  const auto settle = [&](const Lines& operands) {
    const Number first = operands[2].value();
    const Number found = operands[0].value();
    // -0.0 and 0.0 tie, and the first pass may have kept either.
    const Number signed_found =
        is_float(dtype) ? dsl::select((first & 1) != 0, -dsl::abs(found), dsl::abs(found)) : found;
    operands[0].place() = dsl::cast(dsl::select(first < 0, 0, signed_found), dtype);
    operands[1].place() =
        dsl::cast(dsl::select(first < 0, operands[3].value(), first >> 1), positions);
  };
  for_each_element(groups.context(), "settle_winners", 0, {&values, &winners, &firsts, &nobody},
                   settle);
  return {values.as(src.dtype), winners};
}

Results squared_deviations(Groups& groups, Arrays arrays) {
  const Array& src = arrays[0];
  const Results means = mean_as(groups, src, wide(src.dtype));
  return {
      groups.reduce(src, {Combine::add, Part::squared_deviation}, wide(src.dtype), means.data()),
      means[0], means[1]};
}

Results standard_deviations(Groups& groups, const Array& src, bool is_unbiased) {
  const Results found = squared_deviations(groups, {&src, 1});
  const Array& slopes = found[0];  // in the place of the sums of squares
  const Array counts = found[2].resized(slopes.extents);
  const Array result = for_each_group(groups, src.dtype);
  const auto take_roots = [&](const Lines& operands) {
    const Number count = dsl::max(operands[2].value() - int{is_unbiased}, 1);
    const Number divisor = dsl::cast(dsl::cast(count, DType::f64) + 1e-6, slopes.dtype);
    const Number root = dsl::sqrt(operands[1].value() / divisor);
    operands[0].place() = dsl::cast(root, src.dtype);
    operands[1].place() = dsl::select(root == 0, 0, 1 / (root * divisor));
  };
  for_each_element(groups.context(), "take_roots", is_unbiased, {&result, &slopes, &counts},
                   take_roots);
  return {result, found[1], slopes};
}

Results mean_gradient(Groups& groups, Arrays arrays) {
  const Array& gradient = arrays[0];
  const Array counts = arrays[1].resized(gradient.extents);
  const Spread::Formula share = [](const Inputs& at) {
    const DType dtype = wide(at.group[0].dtype());
    return dsl::cast(at.group[0], dtype) / dsl::cast(at.group[1], dtype);
  };
  return {groups.spread("mean_gradient", gradient.dtype, {}, {&gradient, &counts}, share)};
}

Results product_gradient(Groups& groups, Arrays arrays) {
  const Array& src = arrays[0];
  const DType dtype = wide(src.dtype);
  const Array start = given_or(arrays, 2, groups, dtype, identity(Combine::mul, dtype));
  const Array scaled = groups.reduce(src, {Combine::mul, Part::nonzero_or_one}, dtype);
  const Array zeros = groups.reduce(src, {Combine::add, Part::is_zero}, groups.counting_type());
  for_each_element(groups.context(), "scale_products", 0, {&scaled, &arrays[1], &start},
                   [&](const Lines& operands) {
                     operands[0].place() = operands[0].value() *
                                           dsl::cast(operands[2].value(), dtype) *
                                           dsl::cast(operands[1].value(), dtype);
                   });
  // The product of the others is that of the nonzero factors, unless another one is zero.
  const Spread::Formula of_others = [](const Inputs& at) {
    const Number factor = dsl::cast(at.own[0], at.group[0].dtype());
    const Number other_zeros = at.group[1] - dsl::cast(factor == 0, at.group[1].dtype());
    return dsl::select(other_zeros == 0, at.group[0] / dsl::select(factor == 0, 1, factor), 0);
  };
  return {groups.spread("product_gradient", src.dtype, {&src}, {&scaled, &zeros}, of_others)};
}

Results winner_gradient(Groups& groups, Arrays arrays) {
  const Array words = as_words(arrays[0]);
  const Spread::Formula if_winner = [](const Inputs& at) {
    return dsl::select(at.group[1] == dsl::cast(at.position, at.group[1].dtype()), at.group[0], 0);
  };
  return {groups.spread("winner_gradient", words.dtype, {}, {&words, &arrays[1]}, if_winner)
              .as(arrays[0].dtype)};
}

Results tie_gradient(Groups& groups, Arrays arrays) {
  const Array& src = arrays[0];
  const Array& best = arrays[2];
  const Array own_wins = given_or(arrays, 3, groups, DType::u1, 0).as(DType::u8);
  const Array shares = for_each_group(groups, src.dtype);
  {
    const Array ties = groups.reduce(src, {Combine::add, Part::tie}, groups.counting_type(), &best);
    for_each_element(
        groups.context(), "tie_shares", 0, {&shares, &arrays[1], &ties, &own_wins},
        [&](const Lines& operands) {
          const DType dtype = wide(src.dtype);
          const Number count =
              dsl::max(operands[2].value() + dsl::cast(operands[3].value(), ties.dtype), 1);
          operands[0].place() =
              dsl::cast(dsl::cast(operands[1].value(), dtype) / dsl::cast(count, dtype), src.dtype);
        });
  }
  const Spread::Formula if_tied = [](const Inputs& at) {
    return dsl::select(is_tie(at.own[0], at.group[0]), at.group[1], 0);
  };
  return {groups.spread("tie_gradient", src.dtype, {&src}, {&best, &shares}, if_tied), shares};
}

Results squared_deviations_gradient(Groups& groups, Arrays arrays) {
  const Spread::Formula formula = [](const Inputs& at) {
    const Number& mean = at.group[1];
    return 2 * at.group[0] * (dsl::cast(at.own[0], mean.dtype()) - mean);
  };
  return {groups.spread("deviation_gradient", arrays[0].dtype, {arrays.data()},
                        {&arrays[1], &arrays[2]}, formula)};
}

Results standard_deviations_gradient(Groups& groups, Arrays arrays) {
  // A member then looks up two rows, and not three.
  const Array halves = for_each_group(groups, arrays[3].dtype);
  for_each_element(groups.context(), "scale_slopes", 0, {&halves, &arrays[1], &arrays[3]},
                   [&](const Lines& operands) {
                     operands[0].place() =
                         dsl::cast(operands[1].value(), halves.dtype) * operands[2].value() / 2;
                   });
  return squared_deviations_gradient(groups, std::array{arrays[0], halves, arrays[2]});
}

}  // namespace taichi_lite::ops::grouped
