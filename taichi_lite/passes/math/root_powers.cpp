#include "taichi_lite/passes/math/root_powers.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "taichi_lite/passes/math/floating_point.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes::math {
namespace {

using namespace ir;

// Shared subexpressions would make an unbounded search exponential.
constexpr int depth_limit = 6;

// `x ** 0.5` is a root with a selection for an infinite x. Gives the value that is tested.
Value tested_for_infinity(Value value) {
  if (value->op != Op::select) return nullptr;
  const Value test = Select(*value).condition();
  const bool is_such = test->op == Op::equal && is_float(test->operand_type()) &&
                       test->right()->is_constant() &&
                       std::isinf(decode_float(test->operand_type(), test->right()->bits()));
  return is_such ? test->left() : nullptr;
}

Radicand find_radicand(Value value, int depth) {
  if (value->op == Op::sqrt) return {value->operand(), true};
  if (depth == 0) return {value};
  if (value->op == Op::abs) return find_radicand(value->operand(), depth - 1);
  if (tested_for_infinity(value) != nullptr)
    return find_radicand(Select(*value).if_false(), depth - 1);
  if (value->op != Op::mul && value->op != Op::div) return {value};
  const Radicand right = find_radicand(value->right(), depth - 1);
  return right.has_root ? right : find_radicand(value->left(), depth - 1);
}

std::optional<RootPower> find_power(Value value, Value x, int depth) {
  if (value == x) return RootPower{x, 2, 2};
  if (value->op == Op::sqrt && value->operand() == x) return RootPower{x, 1, 2};
  if (value->is_constant() && value->bits() == encode_float(value->dtype(), 1))
    return RootPower{x, 0, 2};
  if (depth == 0) return std::nullopt;
  if (value->op == Op::abs) return find_power(value->operand(), x, depth - 1);
  if (const Value tested = tested_for_infinity(value)) {
    if (tested != x && (tested->op != Op::abs || tested->operand() != x)) return std::nullopt;
    const Value there = Select(*value).if_true();
    if (there != x && !there->is_constant()) return std::nullopt;
    return find_power(Select(*value).if_false(), x, depth - 1);
  }
  if (value->op != Op::mul && value->op != Op::div) return std::nullopt;
  const auto left = find_power(value->left(), x, depth - 1);
  const auto right = find_power(value->right(), x, depth - 1);
  if (!left || !right) return std::nullopt;
  const int exponent = left->exponent + (value->op == Op::mul ? right->exponent : -right->exponent);
  if (std::abs(exponent) > highest_root_power) return std::nullopt;
  return RootPower{x, exponent, std::max({left->extreme, right->extreme, std::abs(exponent)})};
}

Bits evaluate(Value value, Value x, Bits number) {
  if (value == x) return number;
  if (value->is_constant()) return value->bits();
  std::vector<Bits> operands;
  for (const Value operand : value->operands) operands.push_back(evaluate(operand, x, number));
  if (value->op == Op::select) return operands[operands[0] != 0 ? 1 : 2];
  const auto folded = info(value->op).fold(value->operand_type(), operands);
  if (!folded) throw InternalError("each step of a root's power folds");
  return *folded;
}

bool has_fine_estimate(const Target& target) { return target.vector_bits == 512; }

// The binomial series of (1 - e) ** (-exponent / 2), from its linear term to the last that matters.
std::vector<double> correction_series(int exponent, double largest_e, double negligible) {
  std::vector<double> series;
  double coefficient = 1;
  for (int degree = 1;; ++degree) {
    coefficient *= ((exponent / 2.0) + degree - 1) / degree;
    if (coefficient * std::pow(largest_e, degree) < negligible) return series;
    series.push_back(coefficient);
  }
}

}  // namespace

Radicand radicand_of(Value value) { return find_radicand(value, depth_limit); }

std::optional<RootPower> as_root_power(Value value, Value radicand) {
  return find_power(value, radicand, depth_limit);
}

bool can_estimate_roots(DType type, const Target& target) {
  return target.fused && (type == DType::f32 || (type == DType::f64 && has_fine_estimate(target)));
}

// The addition wraps so that the range starts at the lowest integer, and one comparison is enough.
Quantity is_out_of_range(Quantity x, int extreme) {
  const int octaves = 2 * (x.exponent_bias() - 3) / extreme;
  const Quantity bits = to_bits(x);
  const Quantity lowest = bits.with(x.builder().constant(bits.dtype(), sign_bit(bits.dtype())));
  const Quantity shift = lowest - bits_of(x, power_of_two(-octaves));
  return bits + shift > shift + bits_of(x, power_of_two(octaves));
}

double evaluate_at(Value power, Value radicand, double number) {
  return decode_float(power->dtype(),
                      evaluate(power, radicand, encode_float(power->dtype(), number)));
}

// With a residual of e, the exact power is y^k (1 - e)^(-k/2). Correcting the power, not y itself,
// takes fewer steps and keeps y's rounding error from growing k times.
Quantity correct_root_power(Quantity power, Quantity residual, int exponent, double error) {
  const std::vector<double> series =
      correction_series(exponent, 2 * error, power_of_two(-power.fraction_bits() - 2));
  // This product need not wait for the residual.
  if (series.size() == 1) return mul_add(residual, power * series.front(), power);
  Quantity slope = power.real(series.back());
  for (const double coefficient : series | std::views::reverse | std::views::drop(1))
    slope = mul_add(residual, slope, coefficient);
  return mul_add(power, residual * slope, power);
}

Quantity inverse_root_power(Quantity x, int exponent, const Target& target) {
  const Quantity y = unary(Op::rsqrt_estimate, x);
  const Quantity square = y * y;
  Quantity power = exponent % 2 == 1 ? y : square;
  for (int reached = 2 - (exponent % 2); reached < exponent; reached += 2) power = power * square;
  const double error = has_fine_estimate(target) ? power_of_two(-14) : 1.5 * power_of_two(-12);
  return correct_root_power(power, mul_add(-x, square, 1.0), exponent, error);
}

}  // namespace taichi_lite::passes::math
