#include "taichi_lite/ops/group_softmax.h"

#include "taichi_lite/ops/elementwise.h"

namespace taichi_lite::ops::grouped {
namespace {

using Inputs = Spread::Inputs;

// For each group.
struct Exponentials {
  Exponentials(Groups& groups, const Array& src)
      : largest(groups.reduce(src, {Combine::max}, wide(src.dtype))),
        sums(groups.reduce(src, {Combine::add, Part::exponential}, wide(src.dtype), &largest)) {}

  Array largest;
  Array sums;  // of exp(value - largest)
};

Number own_value(const Inputs& at, std::size_t number = 0) {
  return dsl::cast(at.own[number], wide(at.own[number].dtype()));
}

}  // namespace

Results softmax(Groups& groups, Arrays arrays) {
  const Exponentials terms(groups, arrays[0]);
  const Spread::Formula formula = [](const Inputs& at) {
    return dsl::exp(own_value(at) - at.group[0]) / at.group[1];
  };
  return {groups.spread("softmax", arrays[0].dtype, {arrays.data()}, {&terms.largest, &terms.sums},
                        formula)};
}

Results log_softmax(Groups& groups, Arrays arrays) {
  const Exponentials terms(groups, arrays[0]);
  const auto take_logarithms = [](const Lines& operands) {
    const Number is_masked = is_minus_infinity(operands[0].value());
    operands[0].place() = dsl::select(is_masked, 0, operands[0].value());
    operands[1].place() = dsl::select(is_masked, 0, dsl::log(operands[1].value()));
  };
  for_each_element(groups.context(), "log_sums", 0, {&terms.largest, &terms.sums}, take_logarithms);
  const Spread::Formula formula = [](const Inputs& at) {
    return own_value(at) - at.group[0] - at.group[1];
  };
  return {groups.spread("log_softmax", arrays[0].dtype, {arrays.data()},
                        {&terms.largest, &terms.sums}, formula)};
}

Results logsumexp(Groups& groups, Arrays arrays) {
  const Exponentials terms(groups, arrays[0]);
  const auto finish = [](const Lines& operands) {
    const Number largest = operands[0].value();
    operands[0].place() = dsl::select(is_minus_infinity(-dsl::abs(largest)), largest,
                                      largest + dsl::log(operands[1].value()));
  };
  for_each_element(groups.context(), "logsumexp", 0, {&terms.largest, &terms.sums}, finish);
  return {terms.largest};
}

Results softmax_gradient(Groups& groups, Arrays arrays) {
  const Array& gradient = arrays[0];
  const Array& result = arrays[1];
  const Array sums =
      groups.reduce(result, {Combine::add, Part::product}, wide(result.dtype), &gradient);
  const Spread::Formula formula = [](const Inputs& at) {
    return own_value(at, 1) * (own_value(at) - at.group[0]);
  };
  return {groups.spread("softmax_gradient", result.dtype, {&gradient, &result}, {&sums}, formula)};
}

Results log_softmax_gradient(Groups& groups, Arrays arrays) {
  const Array& gradient = arrays[0];
  const Array& result = arrays[1];
  const Array sums = groups.reduce(gradient, {Combine::add}, wide(result.dtype));
  const Spread::Formula formula = [](const Inputs& at) {
    return own_value(at) - (dsl::exp(own_value(at, 1)) * at.group[0]);
  };
  return {
      groups.spread("log_softmax_gradient", result.dtype, {&gradient, &result}, {&sums}, formula)};
}

Results logsumexp_gradient(Groups& groups, Arrays arrays) {
  const Spread::Formula formula = [](const Inputs& at) {
    return at.group[0] * shifted_exponential(own_value(at), at.group[1]);
  };
  return {groups.spread("logsumexp_gradient", arrays[0].dtype, {arrays.data()},
                        {&arrays[1], &arrays[2]}, formula)};
}

}  // namespace taichi_lite::ops::grouped
