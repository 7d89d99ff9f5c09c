#include "taichi_lite/frontend/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "taichi_lite/frontend/message.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Value;

enum class Operands : std::uint8_t {
  any,
  integers,
  floats,
  made_float,  // an integer becomes the default float type
};

struct Rule {
  std::string_view name;
  Op op;
  Operands operands = Operands::any;
};

// In the order of the enumerations.
constexpr std::array unary_rules = {
    Rule{"-", Op::neg},
    Rule{"abs", Op::abs},
    Rule{"~", Op::bit_not, Operands::integers},
    Rule{"not", Op::bit_not, Operands::integers},
    Rule{"popcnt", Op::popcount, Operands::integers},
    Rule{"clz", Op::count_leading_zeros, Operands::integers},
    Rule{"floor", Op::floor, Operands::floats},
    Rule{"ceil", Op::ceil, Operands::floats},
    Rule{"round", Op::round, Operands::floats},
    Rule{"sqrt", Op::sqrt, Operands::made_float},
    Rule{"rsqrt", Op::sqrt, Operands::made_float},
    Rule{"exp", Op::exp, Operands::made_float},
    Rule{"log", Op::log, Operands::made_float},
    Rule{"log2", Op::log2, Operands::made_float},
    Rule{"sin", Op::sin, Operands::made_float},
    Rule{"cos", Op::cos, Operands::made_float},
    Rule{"tan", Op::tan, Operands::made_float},
    Rule{"asin", Op::asin, Operands::made_float},
    Rule{"acos", Op::acos, Operands::made_float},
    Rule{"tanh", Op::tanh, Operands::made_float},
};
static_assert(unary_rules.size() == static_cast<std::size_t>(Unary::tanh) + 1);

constexpr std::array binary_rules = {
    Rule{"+", Op::add},
    Rule{"-", Op::sub},
    Rule{"*", Op::mul},
    Rule{"/", Op::div, Operands::made_float},
    Rule{"//", Op::floor_div},
    Rule{"%", Op::floor_mod},
    Rule{"raw_div", Op::div},
    Rule{"raw_mod", Op::rem},
    Rule{"**", Op::pow},
    Rule{"min", Op::min},
    Rule{"max", Op::max},
    Rule{"atan2", Op::atan2, Operands::made_float},
    Rule{"with_derivative", Op::with_derivative, Operands::made_float},
    Rule{"&", Op::bit_and, Operands::integers},
    Rule{"|", Op::bit_or, Operands::integers},
    Rule{"^", Op::bit_xor, Operands::integers},
    Rule{"and", Op::bit_and, Operands::integers},
    Rule{"or", Op::bit_or, Operands::integers},
    Rule{"<<", Op::shift_left, Operands::integers},
    Rule{">>", Op::shift_right, Operands::integers},
    Rule{"bit_shr", Op::shift_right, Operands::integers},
    Rule{"==", Op::equal},
    Rule{"!=", Op::not_equal},
    Rule{"<", Op::less},
    Rule{"<=", Op::less_equal},
    Rule{">", Op::less},
    Rule{">=", Op::less_equal},
};
static_assert(binary_rules.size() == static_cast<std::size_t>(Binary::greater_equal) + 1);

template <typename Enumeration>
std::optional<Enumeration> find_rule(std::span<const Rule> rules, std::string_view name) {
  const auto found = std::ranges::find(rules, name, &Rule::name);
  if (found == rules.end()) return std::nullopt;
  return static_cast<Enumeration>(found - rules.begin());
}

// The type in which an operand enters the operation.
DType admitted(const Tracer& tracer, const Rule& rule, const Tensor& operand) {
  const bool real = is_float(operand.dtype);
  if (rule.operands == (real ? Operands::integers : Operands::floats)) {
    throw Error(ErrorKind::type,
                concatenate("'", rule.name, "' takes ", real ? "integers" : "floats", ", not ",
                            operand.describe()));
  }
  if (rule.operands == Operands::made_float && !real) return tracer.options().default_float;
  return operand.dtype;
}

Shape broadcast(std::string_view name, const Tensor& left, const Tensor& right) {
  if (left.is_scalar()) return right.shape;
  if (right.is_scalar() || left.shape == right.shape) return left.shape;
  throw Error(ErrorKind::type,
              concatenate("'", name, "' needs operands of one shape or a scalar, not ",
                          left.describe(), " and ", right.describe()));
}

Value unrolled_power(ir::GraphBuilder& builder, Value base, std::uint64_t exponent) {
  Value result = nullptr;
  for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = result ? builder.binary(Op::mul, result, base) : base;
    if (exponent > 1) base = builder.binary(Op::mul, base, base);
  }
  return result ? result : builder.integer(base->dtype(), 1);
}

// `exponent` is unsigned.
Value power_by_squaring(ir::GraphBuilder& builder, Value base, Value exponent) {
  if (exponent->is_constant()) return unrolled_power(builder, base, exponent->bits());
  const DType count_type = exponent->dtype();
  const Value one = builder.integer(count_type, 1);
  const auto round = [&](const ir::Values& state) -> ir::Values {
    const Value result = state[0];
    const Value square = state[1];
    const Value rest = state[2];
    builder.exit_if(builder.binary(Op::equal, rest, builder.integer(count_type, 0)), {result});
    const Value odd = builder.cast(builder.binary(Op::bit_and, rest, one), DType::u1);
    return {builder.select(odd, builder.binary(Op::mul, result, square), result),
            builder.binary(Op::mul, square, square), builder.binary(Op::shift_right, rest, one)};
  };
  return builder.loop({builder.integer(base->dtype(), 1), base, exponent}, round).front();
}

Value integer_power(Tracer& tracer, Value base, Value exponent) {
  ir::GraphBuilder& builder = tracer.builder();
  const DType type = base->dtype();
  const DType count_type = unsigned_integer(bit_width(exponent->dtype()));
  if (!is_signed_integer(exponent->dtype())) {
    return power_by_squaring(builder, base, builder.cast(exponent, count_type));
  }
  const Value negative = builder.binary(Op::less, exponent, builder.integer(exponent->dtype(), 0));
  const Value count = builder.cast(builder.unary(Op::abs, exponent), count_type);
  const Value power = power_by_squaring(builder, base, count);
  if (negative->integer() == 0) return power;
  const Value one = builder.integer(type, 1);
  if (is_float(type)) return builder.select(negative, builder.binary(Op::div, one, power), power);

  const std::array message = {Phrase{"an integer was raised to the negative power "},
                              Phrase{"", Tensor::of(exponent)}};
  check(tracer, builder.unary(Op::bit_not, negative), message);
  // The reciprocal rounds toward zero, which only 1 and -1 survive.
  const Value unit = builder.binary(Op::equal, builder.unary(Op::abs, base), one);
  return builder.select(negative, builder.select(unit, power, builder.integer(type, 0)), power);
}

Value real_power(Tracer& tracer, Value base, Value exponent) {
  ir::GraphBuilder& builder = tracer.builder();
  const DType type = base->dtype();
  if (exponent->is_constant()) {
    const double value = decode_float(type, exponent->bits());
    // Each product rounds, so longer chains need fast math. A negative power is left to `pow`,
    // whose result does not overflow on the way.
    const double longest = tracer.options().fast_math ? 8 : 2;
    if (value >= 0 && value <= longest && value == std::floor(value)) {
      return unrolled_power(builder, base, static_cast<std::uint64_t>(value));
    }
    if (value == 0.5) {
      // The root differs from the power at -0.0 and at minus infinity.
      const Value infinity = builder.real(type, std::numeric_limits<double>::infinity());
      const Value infinite = builder.binary(Op::equal, builder.unary(Op::abs, base), infinity);
      return builder.select(infinite, infinity,
                            builder.unary(Op::abs, builder.unary(Op::sqrt, base)));
    }
  }
  return builder.binary(Op::pow, base, exponent);
}

void check_divisor(Tracer& tracer, Value divisor) {
  if (!tracer.options().debug || is_float(divisor->dtype())) return;
  const std::array message = {Phrase{"integer division by zero"}};
  check(tracer, tracer.builder().cast(divisor, DType::u1), message);
}

// Each operand has the type that `admitted` gave it.
Value apply(Tracer& tracer, Binary op, Op instruction, Value left, Value right) {
  ir::GraphBuilder& builder = tracer.builder();
  const DType type = promote(left->dtype(), right->dtype());
  const auto in = [&](DType common) {
    const Value first = tracer.literals().convert(left, common);
    return builder.binary(instruction, first, tracer.literals().convert(right, common));
  };
  switch (op) {
    case Binary::pow:
      if (is_integer(right->dtype())) return integer_power(tracer, left, right);
      left = tracer.literals().convert(left, type);
      return real_power(tracer, left, tracer.literals().convert(right, type));
    case Binary::shift_left:
    case Binary::shift_right: return in(left->dtype());
    case Binary::shift_right_logical:
      return builder.cast(in(unsigned_integer(bit_width(left->dtype()))), left->dtype());
    case Binary::logical_and:
    case Binary::logical_or: return builder.cast(in(DType::u1), type);
    case Binary::atan2: return in(promote(type, DType::f32));
    case Binary::greater:
    case Binary::greater_equal: std::swap(left, right); return in(type);
    case Binary::floor_div:
    case Binary::floor_mod:
    case Binary::raw_div:
    case Binary::raw_mod: check_divisor(tracer, builder.cast(right, type)); return in(type);
    default: return in(type);
  }
}

template <typename Integer>
Tensor integer_literal(Tracer& tracer, DType type, Integer value) {
  if (is_float(type)) {
    const DType from = std::signed_integral<Integer> ? DType::i64 : DType::u64;
    return Tensor::of(
        tracer.builder().constant(type, integer_to_float(from, static_cast<Bits>(value), type)));
  }
  const Bits largest = bit_mask(type) >> (is_signed_integer(type) ? 1 : 0);
  const std::int64_t least = is_signed_integer(type) ? decode_integer(type, sign_bit(type)) : 0;
  if (std::cmp_less(value, least) || std::cmp_greater(value, largest)) {
    throw Error(ErrorKind::type,
                concatenate("the integer ", value, " is outside the range of ", name(type),
                            "; give it a type that holds it, as in ti.",
                            std::in_range<std::int64_t>(value) ? "i64(" : "u64(", value, ")"));
  }
  return Tensor::of(tracer.builder().constant(type, static_cast<Bits>(value) & bit_mask(type)));
}

}  // namespace

std::optional<Unary> unary_named(std::string_view name) {
  return find_rule<Unary>(unary_rules, name);
}

std::optional<Binary> binary_named(std::string_view name) {
  return find_rule<Binary>(binary_rules, name);
}

Tensor signed_literal(Tracer& tracer, DType type, std::int64_t value) {
  return integer_literal(tracer, type, value);
}

Tensor unsigned_literal(Tracer& tracer, DType type, std::uint64_t value) {
  return integer_literal(tracer, type, value);
}

Tensor real_literal(Tracer& tracer, DType type, double value) {
  if (!is_float(type)) {
    throw Error(ErrorKind::type, concatenate("the float ", value, " cannot be a literal of type ",
                                             name(type), "; use ti.cast to convert it"));
  }
  return Tensor::of(tracer.builder().real(type, value));
}

Tensor cast(Tracer& tracer, const Tensor& value, DType type) {
  if (value.dtype == type) return value;
  return generate(value.shape, [&](int k) { return tracer.literals().convert(value[k], type); });
}

Tensor explicit_cast(Tracer& tracer, const Tensor& value, DType type) {
  Tensor result = cast(tracer, value, type);
  for (Value& element : result.elements) element = tracer.literals().rounded(element);
  return result;
}

Tensor bit_cast(Tracer& tracer, const Tensor& value, DType type) {
  if (bit_width(value.dtype) != bit_width(type)) {
    throw Error(ErrorKind::type, concatenate("bit_cast needs types of one width, not ",
                                             name(value.dtype), " and ", name(type)));
  }
  return generate(value.shape, [&](int k) { return tracer.builder().bit_cast(value[k], type); });
}

Tensor unary(Tracer& tracer, Unary op, const Tensor& operand) {
  ir::GraphBuilder& builder = tracer.builder();
  const Rule& rule = unary_rules[static_cast<std::size_t>(op)];
  DType type = admitted(tracer, rule, operand);
  if (op == Unary::logical_not) type = DType::u1;
  const auto formula = [&](const ir::Values& x) {
    const Value result = builder.unary(rule.op, x[0]);
    if (op != Unary::rsqrt) return result;
    return builder.binary(Op::div, builder.real(result->dtype(), 1), result);
  };
  return generate(operand.shape, [&](int k) {
    return tracer.literals().compute({builder.cast(operand[k], type)}, formula);
  });
}

Tensor binary(Tracer& tracer, Binary op, const Tensor& left, const Tensor& right) {
  ir::GraphBuilder& builder = tracer.builder();
  const Rule& rule = binary_rules[static_cast<std::size_t>(op)];
  DType left_type = admitted(tracer, rule, left);
  DType right_type = admitted(tracer, rule, right);
  // An integer that is made a float goes straight to the result's type, and so is rounded once.
  if (left_type != left.dtype) left_type = promote(left_type, right_type);
  if (right_type != right.dtype) right_type = promote(left_type, right_type);
  return generate(broadcast(rule.name, left, right), [&](int k) {
    const Value first = builder.cast(left[k], left_type);
    return tracer.literals().compute(
        {first, builder.cast(right[k], right_type)},
        [&](const ir::Values& x) { return apply(tracer, op, rule.op, x[0], x[1]); });
  });
}

Tensor select(Tracer& tracer, const Tensor& condition, const Tensor& if_true,
              const Tensor& if_false) {
  if (is_float(condition.dtype)) {
    throw Error(ErrorKind::type,
                concatenate("a condition must hold integers, not ", condition.describe()));
  }
  const DType type = promote(if_true.dtype, if_false.dtype);
  broadcast("select", if_true, if_false);
  const Shape shape = broadcast("select", condition, if_true.is_scalar() ? if_false : if_true);
  const Tensor mask = cast(tracer, condition, DType::u1);
  const Tensor first = cast(tracer, if_true, type);
  const Tensor second = cast(tracer, if_false, type);
  return generate(shape,
                  [&](int k) { return tracer.builder().select(mask[k], first[k], second[k]); });
}

Value truth(Tracer& tracer, const Tensor& condition) {
  if (!condition.is_scalar() || is_float(condition.dtype)) {
    throw Error(ErrorKind::type,
                concatenate("a condition must be an integer scalar, not ", condition.describe(),
                            condition.is_scalar() ? "; compare it with zero"
                                                  : "; use .any(), .all() or ti.select"));
  }
  return tracer.builder().cast(condition[0], DType::u1);
}

}  // namespace taichi_lite::frontend
