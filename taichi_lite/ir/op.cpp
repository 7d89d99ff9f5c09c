#include "taichi_lite/ir/op.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "taichi_lite/ir/derivatives.h"

namespace taichi_lite::ir {
namespace {

using Operands = std::span<const Bits>;
using Folded = std::optional<Bits>;

// A double holds more than twice the bits of any narrower float, so rounding its result again
// gives the correctly rounded sum, product, quotient or root.
template <auto function>
Folded fold_float(DType type, Operands x) {
  return encode_float(type, function(decode_float(type, x[0])));
}

template <typename Function>
Folded fold_wrapping(DType type, Operands x) {
  if (!is_float(type)) return Function{}(x[0], x[1]) & bit_mask(type);
  return encode_float(type, Function{}(decode_float(type, x[0]), decode_float(type, x[1])));
}

template <typename Function>
Folded fold_comparison(DType type, Operands x) {
  if (is_float(type)) return Function{}(decode_float(type, x[0]), decode_float(type, x[1]));
  if (!is_signed_integer(type)) return Function{}(x[0], x[1]);
  return Function{}(decode_integer(type, x[0]), decode_integer(type, x[1]));
}

template <Reduction reduction>
Folded fold_reduction(DType type, Operands x) {
  return combine(reduction, type, x[0], x[1]);
}

Folded fold_neg(DType type, Operands x) {
  return is_float(type) ? x[0] ^ sign_bit(type) : (0 - x[0]) & bit_mask(type);
}

bool is_negative(DType type, Bits bits) {
  return is_signed_integer(type) && (bits & sign_bit(type)) != 0;
}

Folded fold_abs(DType type, Operands x) {
  if (is_float(type)) return x[0] & ~sign_bit(type);
  return is_negative(type, x[0]) ? fold_neg(type, x) : x[0];
}

template <bool floored, bool remainder>
Folded fold_integer_division(DType type, Operands x) {
  if (is_float(type)) return std::nullopt;
  if (x[1] == 0) return 0;
  if (!is_signed_integer(type)) return remainder ? x[0] % x[1] : x[0] / x[1];
  const std::int64_t dividend = decode_integer(type, x[0]);
  const std::int64_t divisor = decode_integer(type, x[1]);
  if (divisor == -1) return remainder ? 0 : fold_neg(type, x);
  const std::int64_t rest = dividend % divisor;
  const bool adjust = floored && rest != 0 && (rest < 0) != (divisor < 0);
  if (remainder) return encode_integer(type, adjust ? rest + divisor : rest);
  return encode_integer(type, (dividend / divisor) - (adjust ? 1 : 0));
}

Folded fold_div(DType type, Operands x) {
  if (!is_float(type)) return fold_integer_division<false, false>(type, x);
  return encode_float(type, decode_float(type, x[0]) / decode_float(type, x[1]));
}

Bits shift_count(DType type, Bits count) { return count & static_cast<Bits>(bit_width(type) - 1); }

Folded fold_shift_left(DType type, Operands x) {
  return (x[0] << shift_count(type, x[1])) & bit_mask(type);
}

Folded fold_shift_right(DType type, Operands x) {
  if (!is_signed_integer(type)) return x[0] >> shift_count(type, x[1]);
  return encode_integer(type, decode_integer(type, x[0]) >> shift_count(type, x[1]));
}

Folded fold_not(DType type, Operands x) { return ~x[0] & bit_mask(type); }
Folded fold_popcount(DType /*type*/, Operands x) { return std::popcount(x[0]); }
Folded fold_leading_zeros(DType type, Operands x) {
  return std::countl_zero(x[0]) - (64 - bit_width(type));
}

constexpr OpInfo other(Op op, std::string_view name, Category category, int arity, int cost = 1) {
  return {.op = op, .name = name, .category = category, .arity = arity, .cost = cost};
}

constexpr OpInfo input(Op op, std::string_view name) {
  return other(op, name, Category::leaf, 0, 0);
}

constexpr OpInfo same(Op op, std::string_view name, int arity, Domain domain, int cost, Folder fold,
                      Derivative rule = nullptr) {
  return {op, name, Category::arithmetic, arity, TypeRule::same, domain, cost, fold, false, rule};
}

constexpr OpInfo commuting(Op op, std::string_view name, Domain domain, int cost, Folder fold,
                           Derivative rule = nullptr) {
  return {op, name, Category::arithmetic, 2, TypeRule::same, domain, cost, fold, true, rule};
}

constexpr OpInfo converting(Op op, std::string_view name, int arity, Derivative rule) {
  return {
      .op = op, .name = name, .category = Category::arithmetic, .arity = arity, .derivative = rule};
}

constexpr OpInfo comparison(Op op, std::string_view name, Folder fold, bool commutative) {
  return {op, name, Category::arithmetic, 2, TypeRule::comparison, Domain::any,
          1,  fold, commutative};
}

using enum Category;
using enum Domain;

// clang-format off
constexpr std::array table = {
    input(Op::constant, "constant"),
    input(Op::argument, "argument"),
    input(Op::seed, "seed"),
    input(Op::scratch_base, "scratch_base"),
    input(Op::local_base, "local_base"),
    input(Op::private_base, "private_base"),
    input(Op::is_private, "is_private"),
    input(Op::range_begin, "range_begin"),
    input(Op::range_end, "range_end"),
    input(Op::lane_index, "lane_index"),
    input(Op::block_index, "block_index"),
    input(Op::block_count, "block_count"),
    input(Op::shared_base, "shared_base"),
    input(Op::stopped, "stopped"),

    other(Op::region_argument, "region_argument", projection, 0, 0),
    other(Op::result, "result", projection, 0, 0),

    same(Op::neg, "neg", 1, any, 1, fold_neg, derivative::neg),
    same(Op::abs, "abs", 1, any, 1, fold_abs, derivative::abs),
    same(Op::bit_not, "not", 1, integers, 1, fold_not),
    same(Op::popcount, "popcount", 1, integers, 2, fold_popcount),
    same(Op::count_leading_zeros, "count_leading_zeros", 1, integers, 2, fold_leading_zeros),
    same(Op::sqrt, "sqrt", 1, floats, 10, fold_float<[](double x) { return std::sqrt(x); }>, derivative::sqrt),
    same(Op::floor, "floor", 1, floats, 1, fold_float<[](double x) { return std::floor(x); }>, derivative::zero),
    same(Op::ceil, "ceil", 1, floats, 1, fold_float<[](double x) { return std::ceil(x); }>, derivative::zero),
    same(Op::trunc, "trunc", 1, floats, 1, fold_float<[](double x) { return std::trunc(x); }>, derivative::zero),
    same(Op::round, "round", 1, floats, 4, fold_float<[](double x) { return std::round(x); }>, derivative::zero),
    same(Op::round_even, "round_even", 1, floats, 1, fold_float<[](double x) { return std::nearbyint(x); }>, derivative::zero),
    commuting(Op::add, "add", any, 1, fold_wrapping<std::plus<>>, derivative::one),
    same(Op::sub, "sub", 2, any, 1, fold_wrapping<std::minus<>>, derivative::sub),
    commuting(Op::mul, "mul", any, 1, fold_wrapping<std::multiplies<>>, derivative::mul),
    same(Op::div, "div", 2, any, 10, fold_div, derivative::div),
    same(Op::rem, "rem", 2, any, 12, fold_integer_division<false, true>, derivative::remainder),
    same(Op::floor_div, "floor_div", 2, any, 14, fold_integer_division<true, false>, derivative::zero),
    same(Op::floor_mod, "floor_mod", 2, any, 14, fold_integer_division<true, true>, derivative::remainder),
    commuting(Op::min, "min", any, 2, fold_reduction<Reduction::min>, derivative::extremum),
    commuting(Op::max, "max", any, 2, fold_reduction<Reduction::max>, derivative::extremum),
    commuting(Op::ordered_min, "ordered_min", floats, 6, fold_reduction<Reduction::min>, derivative::extremum),
    commuting(Op::ordered_max, "ordered_max", floats, 6, fold_reduction<Reduction::max>, derivative::extremum),
    commuting(Op::bit_and, "and", integers, 1, fold_reduction<Reduction::bit_and>),
    commuting(Op::bit_or, "or", integers, 1, fold_reduction<Reduction::bit_or>),
    commuting(Op::bit_xor, "xor", integers, 1, fold_reduction<Reduction::bit_xor>),
    same(Op::shift_left, "shift_left", 2, integers, 1, fold_shift_left),
    same(Op::shift_right, "shift_right", 2, integers, 1, fold_shift_right),
    comparison(Op::equal, "equal", fold_comparison<std::equal_to<>>, true),
    comparison(Op::not_equal, "not_equal", fold_comparison<std::not_equal_to<>>, true),
    comparison(Op::less, "less", fold_comparison<std::less<>>, false),
    comparison(Op::less_equal, "less_equal", fold_comparison<std::less_equal<>>, false),
    converting(Op::select, "select", 3, derivative::select),
    same(Op::mul_add, "mul_add", 3, floats, 1, nullptr, derivative::mul_add),
    converting(Op::cast, "cast", 1, derivative::one),
    other(Op::bit_cast, "bit_cast", arithmetic, 1, 0),
    other(Op::index_cast, "index_cast", arithmetic, 1),

    same(Op::exp, "exp", 1, floats, 20, nullptr, derivative::exp),
    same(Op::log, "log", 1, floats, 25, nullptr, derivative::log),
    same(Op::log2, "log2", 1, floats, 25, nullptr, derivative::log2),
    same(Op::sin, "sin", 1, floats, 25, nullptr, derivative::sin),
    same(Op::cos, "cos", 1, floats, 25, nullptr, derivative::cos),
    same(Op::tan, "tan", 1, floats, 35, nullptr, derivative::tan),
    same(Op::asin, "asin", 1, floats, 30, nullptr, derivative::asin),
    same(Op::acos, "acos", 1, floats, 30, nullptr, derivative::acos),
    same(Op::tanh, "tanh", 1, floats, 35, nullptr, derivative::tanh),
    same(Op::atan2, "atan2", 2, floats, 40, nullptr, derivative::atan2),
    same(Op::pow, "pow", 2, floats, 70, nullptr, derivative::pow),

    same(Op::with_derivative, "with_derivative", 2, floats, 0, nullptr, derivative::of_stand_in),
    converting(Op::spectral_value, "spectral_value", 3, derivative::of_value),
    converting(Op::spectral_vector, "spectral_vector", 2, derivative::of_value),
    same(Op::least_gap, "least_gap", 2, floats, 0, nullptr, derivative::zero),
    same(Op::random_bits, "random_bits", 1, integers, 0, nullptr),
    other(Op::stop_gradient, "stop_gradient", effect, 0, 0),

    other(Op::declare, "declare", effect, 0),
    other(Op::get, "get", reading, 1),
    other(Op::set, "set", effect, 2),
    other(Op::modify, "modify", effect, variadic, 3),

    other(Op::load, "load", reading, variadic, 2),
    other(Op::store, "store", effect, variadic, 2),
    other(Op::atomic, "atomic", effect, variadic, 4),

    other(Op::read, "read", reading, 3),
    other(Op::write, "write", effect, variadic, 2),
    other(Op::update, "update", effect, variadic, 4),

    other(Op::fence, "fence", effect, 0, 0),
    other(Op::print, "print", effect, variadic, 500),
    other(Op::check, "check", effect, variadic),

    other(Op::branch, "branch", control, 1, 2),
    other(Op::loop, "loop", control, variadic),
    other(Op::exit_if, "exit_if", control, variadic, 2),
    other(Op::parallel, "parallel", control, variadic),
    other(Op::scope, "scope", control, 0, 0),
    other(Op::leave, "leave", effect, 0),

    other(Op::active_threads, "active_threads", reading, 0),
    other(Op::matching_threads, "matching_threads", reading, 2),
    other(Op::ballot, "ballot", reading, 2),
    other(Op::shuffle, "shuffle", reading, 3),
    other(Op::barrier, "barrier", effect, 0),

    other(Op::any_lane, "any_lane", cross_lane, 1),
    other(Op::first_lane, "first_lane", cross_lane, 2, 4),
    other(Op::swap_lanes, "swap_lanes", cross_lane, 1),
    other(Op::reduce_lanes, "reduce_lanes", reading, 1, 8),
    other(Op::per_lane, "per_lane", control, variadic),
};
// clang-format on

constexpr bool is_in_order() {
  for (std::size_t k = 0; k < table.size(); ++k) {
    if (static_cast<std::size_t>(table[k].op) != k) return false;
  }
  return table.back().op == Op::per_lane;
}
static_assert(is_in_order(), "the table lists every op, in the order of the enumeration");

}  // namespace

const OpInfo& info(Op op) { return table[static_cast<std::size_t>(op)]; }

std::optional<Reduction> reduction_of(AtomicOp op) {
  if (op >= AtomicOp::exchange) return std::nullopt;
  return static_cast<Reduction>(op);
}

std::string_view name(AtomicOp op) {
  constexpr std::array<std::string_view, 9> names = {"add", "mul", "min",      "max", "and",
                                                     "or",  "xor", "exchange", "cas"};
  return names[static_cast<std::size_t>(op)];
}

Op combining_op(Reduction reduction) {
  constexpr std::array ops = {Op::add,     Op::mul,    Op::ordered_min, Op::ordered_max,
                              Op::bit_and, Op::bit_or, Op::bit_xor};
  return ops[static_cast<std::size_t>(reduction)];
}

}  // namespace taichi_lite::ir
