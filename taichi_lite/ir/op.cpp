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

constexpr OpInfo with(Traits traits, OpInfo row) {
  row.traits = traits;
  return row;
}

constexpr OpInfo other(Op op, std::string_view name, Category category, int arity, int cost = 1,
                       Traits traits = {}) {
  return with(traits, {.op = op, .name = name, .category = category, .arity = arity, .cost = cost});
}

constexpr OpInfo input(Op op, std::string_view name, SubjectKind subject = SubjectKind::none) {
  return other(op, name, Category::leaf, 0, 0, {.subject = subject});
}

constexpr OpInfo same(Op op, std::string_view name, int arity, OperandTypes types, int cost,
                      Folder fold, Derivative rule = nullptr) {
  return {op, name, Category::arithmetic, arity, TypeRule::same, types, cost, fold, false, rule};
}

constexpr OpInfo commuting(Op op, std::string_view name, OperandTypes types, int cost, Folder fold,
                           Derivative rule = nullptr) {
  return {op, name, Category::arithmetic, 2, TypeRule::same, types, cost, fold, true, rule};
}

constexpr OpInfo converting(Op op, std::string_view name, int arity, Derivative rule) {
  return {
      .op = op, .name = name, .category = Category::arithmetic, .arity = arity, .derivative = rule};
}

constexpr OpInfo comparison(Op op, std::string_view name, Folder fold, bool commutative) {
  return {op, name, Category::arithmetic, 2, TypeRule::comparison, OperandTypes::any,
          1,  fold, commutative};
}

constexpr Traits reading(Addressing addressing) {
  const bool of_variable = addressing == Addressing::variable;
  return {.subject = of_variable ? SubjectKind::variable : SubjectKind::buffer,
          .addressing = addressing,
          .reads = true};
}

constexpr Traits writing(Addressing addressing) {
  return {.subject = reading(addressing).subject, .addressing = addressing, .writes = true};
}

constexpr Traits updating(Addressing addressing) {
  Traits traits = reading(addressing);
  traits.writes = true;
  return traits;
}

constexpr Traits side_effect(SubjectKind subject = SubjectKind::none) {
  return {.subject = subject, .side_effect = true};
}

constexpr Traits tree_query = {.subject = SubjectKind::tree_node, .reads = true};
constexpr Traits convergent = {.convergent = true};
constexpr Traits waiting = {.side_effect = true, .convergent = true};
constexpr Traits division = {.divides = true};
constexpr Traits expanded_division = {.divides = true, .math_function = true};
constexpr Traits math_function = {.math_function = true};
constexpr Traits hint = {.hint = true};

using enum Category;
using enum OperandTypes;

// clang-format off
constexpr std::array table = {
    input(Op::constant, "constant", SubjectKind::literal),
    input(Op::argument, "argument"),
    input(Op::seed, "seed"),
    input(Op::scratch_base, "scratch_base"),
    input(Op::local_base, "local_base", SubjectKind::buffer),
    input(Op::stack_words, "stack_words", SubjectKind::buffer),
    input(Op::private_base, "private_base", SubjectKind::copied_target),
    input(Op::is_private, "is_private", SubjectKind::copied_target),
    input(Op::range_begin, "range_begin"),
    input(Op::range_end, "range_end"),
    input(Op::lane_index, "lane_index"),
    input(Op::block_index, "block_index"),
    input(Op::block_count, "block_count"),
    input(Op::shared_base, "shared_base", SubjectKind::buffer),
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
    with(division, same(Op::div, "div", 2, any, 10, fold_div, derivative::div)),
    with(expanded_division, same(Op::rem, "rem", 2, any, 12, fold_integer_division<false, true>, derivative::remainder)),
    with(expanded_division, same(Op::floor_div, "floor_div", 2, any, 14, fold_integer_division<true, false>, derivative::zero)),
    with(expanded_division, same(Op::floor_mod, "floor_mod", 2, any, 14, fold_integer_division<true, true>, derivative::remainder)),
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

    same(Op::rsqrt_estimate, "rsqrt_estimate", 1, floats, 2, nullptr, derivative::zero),
    same(Op::reciprocal_estimate, "reciprocal_estimate", 1, floats, 2, nullptr, derivative::zero),
    same(Op::exp2_estimate, "exp2_estimate", 1, floats, 2, nullptr, derivative::zero),

    with(math_function, same(Op::exp, "exp", 1, floats, 20, nullptr, derivative::exp)),
    with(math_function, same(Op::log, "log", 1, floats, 25, nullptr, derivative::log)),
    with(math_function, same(Op::log2, "log2", 1, floats, 25, nullptr, derivative::log2)),
    with(math_function, same(Op::sin, "sin", 1, floats, 25, nullptr, derivative::sin)),
    with(math_function, same(Op::cos, "cos", 1, floats, 25, nullptr, derivative::cos)),
    with(math_function, same(Op::tan, "tan", 1, floats, 35, nullptr, derivative::tan)),
    with(math_function, same(Op::asin, "asin", 1, floats, 30, nullptr, derivative::asin)),
    with(math_function, same(Op::acos, "acos", 1, floats, 30, nullptr, derivative::acos)),
    with(math_function, same(Op::tanh, "tanh", 1, floats, 35, nullptr, derivative::tanh)),
    with(math_function, same(Op::atan2, "atan2", 2, floats, 40, nullptr, derivative::atan2)),
    with(math_function, same(Op::pow, "pow", 2, floats, 70, nullptr, derivative::pow)),

    with(hint, same(Op::with_derivative, "with_derivative", 2, floats, 0, nullptr, derivative::of_stand_in)),
    with(hint, converting(Op::spectral_value, "spectral_value", 3, derivative::of_value)),
    with(hint, converting(Op::spectral_vector, "spectral_vector", 2, derivative::of_value)),
    with(hint, same(Op::least_gap, "least_gap", 2, floats, 0, nullptr, derivative::zero)),
    with(hint, same(Op::random_bits, "random_bits", 1, integers, 0, nullptr)),
    other(Op::stop_gradient, "stop_gradient", statement, 0, 0, {.subject = SubjectKind::buffer, .side_effect = true, .hint = true}),

    other(Op::declare, "declare", statement, 0, 1, side_effect(SubjectKind::variable)),
    other(Op::get, "get", statement, 1, 1, reading(Addressing::variable)),
    other(Op::set, "set", statement, 2, 1, writing(Addressing::variable)),
    other(Op::modify, "modify", statement, variadic, 3, updating(Addressing::variable)),

    other(Op::load, "load", statement, variadic, 2, reading(Addressing::logical)),
    other(Op::store, "store", statement, variadic, 2, writing(Addressing::logical)),
    other(Op::atomic, "atomic", statement, variadic, 4, updating(Addressing::logical)),
    other(Op::look_ahead, "look_ahead", statement, 1, 1, side_effect(SubjectKind::buffer)),

    other(Op::activate, "activate", statement, variadic, 4, side_effect(SubjectKind::tree_node)),
    other(Op::deactivate, "deactivate", statement, variadic, 20, side_effect(SubjectKind::tree_node)),
    other(Op::is_active, "is_active", statement, variadic, 4, tree_query),
    other(Op::append, "append", statement, variadic, 8, side_effect(SubjectKind::tree_node)),
    other(Op::length, "length", statement, variadic, 2, tree_query),
    other(Op::claim_block, "claim_block", statement, 1, 1, side_effect(SubjectKind::tree_node)),
    other(Op::release_block, "release_block", statement, 1, 200, side_effect(SubjectKind::tree_node)),

    other(Op::read, "read", statement, 3, 1, reading(Addressing::physical)),
    other(Op::write, "write", statement, variadic, 2, writing(Addressing::physical)),
    other(Op::update, "update", statement, variadic, 4, updating(Addressing::physical)),
    other(Op::prefetch, "prefetch", statement, 2, 1, side_effect(SubjectKind::buffer)),
    other(Op::fence, "fence", statement, 0, 0, side_effect()),

    other(Op::print, "print", statement, variadic, 500, side_effect(SubjectKind::message)),
    other(Op::check, "check", statement, variadic, 1, side_effect(SubjectKind::message)),

    other(Op::branch, "branch", control, 1, 2),
    other(Op::loop, "loop", control, variadic),
    other(Op::exit_if, "exit_if", control, variadic, 2),
    other(Op::parallel, "parallel", control, variadic, 1, {.subject = SubjectKind::hints}),
    other(Op::lane_loop, "lane_loop", control, 1),
    other(Op::in_turns, "in_turns", control, 1, 40),
    other(Op::scope, "scope", control, 0, 0, {.subject = SubjectKind::label}),
    other(Op::leave, "leave", statement, 0, 1, side_effect(SubjectKind::label)),
    other(Op::call, "call", statement, variadic, 10, side_effect()),

    other(Op::active_threads, "active_threads", statement, 0, 1, convergent),
    other(Op::matching_threads, "matching_threads", statement, 2, 1, convergent),
    other(Op::ballot, "ballot", statement, 2, 1, convergent),
    other(Op::shuffle, "shuffle", statement, 3, 1, convergent),
    other(Op::scan_threads, "scan_threads", statement, 1, 10, convergent),
    other(Op::warp_barrier, "warp_barrier", statement, 1, 1, waiting),
    other(Op::barrier, "barrier", statement, 0, 1, waiting),
    other(Op::count_threads, "count_threads", statement, 1, 2, waiting),
    other(Op::thread_number, "thread_number", statement, 0, 1, convergent),

    other(Op::any_lane, "any_lane", cross_lane, 1),
    other(Op::first_lane, "first_lane", cross_lane, 2, 4),
    other(Op::swap_lanes, "swap_lanes", cross_lane, 1),
    other(Op::rotate_lanes, "rotate_lanes", cross_lane, 1),
    other(Op::pack_lanes, "pack_lanes", cross_lane, 2, 2),
    other(Op::count_lanes, "count_lanes", cross_lane, 1, 2),
    other(Op::reduce_lanes, "reduce_lanes", statement, 1, 8, convergent),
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

// Passes take leaves and arithmetic for pure without asking.
static_assert(std::ranges::all_of(table,
                                  [](const OpInfo& row) {
                                    return row.category == projection || row.category == control ||
                                           row.is_pure() == (row.category != statement);
                                  }),
              "the statements are the ops that observe or change something");

}  // namespace

constinit const std::span<const OpInfo> op_table = table;

std::optional<Reduction> reduction_of(AtomicOp op) {
  if (is_exchange(op)) return std::nullopt;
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
