#include "taichi_lite/ir/simplify.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace taichi_lite::ir {
namespace {

bool has_bits(Value value, Bits bits) { return value->is_constant() && value->bits() == bits; }
bool is_all_ones(Value value) { return has_bits(value, bit_mask(value->dtype())); }
Value negated(GraphBuilder& builder, Value condition) {
  return builder.unary(Op::bit_not, condition);
}

Value fold(GraphBuilder& builder, Op op, DType type, const Values& operands) {
  const Folder folder = info(op).fold;
  if (folder == nullptr || !std::ranges::all_of(operands, &Node::is_constant)) return nullptr;
  std::array<Bits, 3> bits{};
  std::ranges::transform(operands, bits.begin(), &Node::bits);
  const auto folded = folder(operands[0]->dtype(), std::span(bits).first(operands.size()));
  return folded ? builder.constant(type, *folded) : nullptr;
}

Value fold_cast(GraphBuilder& builder, Value operand, DType type) {
  const DType from = operand->dtype();
  if (is_float(from)) {
    const double value = decode_float(from, operand->bits());
    if (is_float(type)) return builder.real(type, value);
    if (!(std::abs(value) < 0x1p63)) return nullptr;
    return builder.integer(type, static_cast<std::int64_t>(value));
  }
  if (is_float(type)) return builder.constant(type, integer_to_float(from, operand->bits(), type));
  return builder.integer(type, decode_integer(from, operand->bits()));
}

Value simplify_cast(GraphBuilder& builder, Value operand, DType type) {
  const DType from = operand->dtype();
  if (from == type) return operand;
  if (type == DType::u1) return builder.binary(Op::not_equal, operand, builder.constant(from, 0));
  if (operand->is_constant()) return fold_cast(builder, operand, type);
  if (operand->op != Op::cast && operand->op != Op::index_cast) return nullptr;
  const Value inner = operand->operand();
  // A half is made only from an f32.
  if (inner->dtype() == DType::u1) return is_half(type) ? nullptr : builder.cast(inner, type);
  if (is_float(inner->dtype()) && is_float(from) && is_float(type)) {
    // Two widening steps stay apart, since a half reaches f64 only by way of f32.
    const bool there_and_back =
        std::max(bit_width(inner->dtype()), bit_width(type)) < bit_width(from);
    return there_and_back ? builder.cast(inner, type) : nullptr;
  }
  const bool integers = is_integer(inner->dtype()) && is_integer(from) && is_integer(type);
  return integers && bit_width(type) <= bit_width(from) ? builder.cast(inner, type) : nullptr;
}

Value simplify_select(GraphBuilder& builder, Value condition, Value if_true, Value if_false) {
  if (condition->is_constant()) return condition->bits() != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  if (condition->op == Op::bit_not) {
    const Value inverse = condition->operand();
    return builder.arithmetic(Op::select, if_true->dtype(), {inverse, if_false, if_true});
  }
  if (if_true->op == Op::select && Select(*if_true).condition() == condition) {
    return builder.select(condition, Select(*if_true).if_true(), if_false);
  }
  if (if_false->op == Op::select && Select(*if_false).condition() == condition) {
    return builder.select(condition, if_true, Select(*if_false).if_false());
  }
  if (if_true->dtype() != DType::u1) return nullptr;
  if (has_bits(if_false, 0) || if_false == condition) {
    return builder.binary(Op::bit_and, condition, if_true);
  }
  if (has_bits(if_true, 1) || if_true == condition) {
    return builder.binary(Op::bit_or, condition, if_false);
  }
  if (has_bits(if_true, 0))
    return builder.binary(Op::bit_and, negated(builder, condition), if_false);
  if (has_bits(if_false, 1))
    return builder.binary(Op::bit_or, negated(builder, condition), if_true);
  return nullptr;
}

// Leaves not, and, or and xor as the only arithmetic on u1, which targets hold in masks.
Value as_logic(GraphBuilder& builder, Op op, const Values& x) {
  switch (op) {
    case Op::neg:
    case Op::abs:
    case Op::popcount:
    case Op::shift_left:
    case Op::shift_right: return x[0];
    case Op::count_leading_zeros: return negated(builder, x[0]);
    case Op::add:
    case Op::sub:
    case Op::not_equal: return builder.binary(Op::bit_xor, x[0], x[1]);
    case Op::mul:
    case Op::div:
    case Op::floor_div:
    case Op::min: return builder.binary(Op::bit_and, x[0], x[1]);
    case Op::rem:
    case Op::floor_mod: return builder.boolean(false);
    case Op::max: return builder.binary(Op::bit_or, x[0], x[1]);
    case Op::equal: return negated(builder, builder.binary(Op::bit_xor, x[0], x[1]));
    case Op::less: return builder.binary(Op::bit_and, negated(builder, x[0]), x[1]);
    case Op::less_equal: return builder.binary(Op::bit_or, negated(builder, x[0]), x[1]);
    default: return nullptr;
  }
}

Value simplify_bitwise(GraphBuilder& builder, Op op, Value left, Value right) {
  const bool opposite = (left->op == Op::bit_not && left->operand() == right) ||
                        (right->op == Op::bit_not && right->operand() == left);
  const DType type = left->dtype();
  if (op == Op::bit_and) {
    if (has_bits(right, 0) || opposite) return builder.constant(type, 0);
    return is_all_ones(right) || left == right ? left : nullptr;
  }
  if (op == Op::bit_or) {
    if (is_all_ones(right) || opposite) return builder.constant(type, bit_mask(type));
    return has_bits(right, 0) || left == right ? left : nullptr;
  }
  if (left == right) return builder.constant(type, 0);
  if (is_all_ones(right)) return negated(builder, left);
  return has_bits(right, 0) ? left : nullptr;
}

Value simplify_floored_division(GraphBuilder& builder, Op op, Value left, Value right) {
  const DType type = left->dtype();
  const std::int64_t divisor = right->integer().value_or(0);
  if (divisor > 0 && std::has_single_bit(right->bits())) {
    if (op == Op::floor_mod) {
      return builder.binary(Op::bit_and, left, builder.integer(type, divisor - 1));
    }
    return builder.binary(Op::shift_right, left,
                          builder.integer(type, std::countr_zero(right->bits())));
  }
  if (is_signed_integer(type)) return nullptr;
  return builder.binary(op == Op::floor_mod ? Op::rem : Op::div, left, right);
}

Value simplify_integer(GraphBuilder& builder, Op op, Value left, Value right) {
  const DType type = left->dtype();
  switch (op) {
    case Op::add:
      if (right->is_constant() && left->op == Op::add && left->right()->is_constant()) {
        return builder.binary(op, left->left(), builder.binary(op, left->right(), right));
      }
      return has_bits(right, 0) ? left : nullptr;
    case Op::sub:
      if (left == right) return builder.constant(type, 0);
      if (!right->is_constant()) return nullptr;
      return builder.binary(Op::add, left, builder.unary(Op::neg, right));
    case Op::mul:
    case Op::div:
      if (has_bits(right, 0)) return right;
      return has_bits(right, 1) ? left : nullptr;
    case Op::rem:
      return has_bits(right, 0) || has_bits(right, 1) ? builder.constant(type, 0) : nullptr;
    case Op::floor_div:
    case Op::floor_mod: return simplify_floored_division(builder, op, left, right);
    case Op::min:
    case Op::max: return left == right ? left : nullptr;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return simplify_bitwise(builder, op, left, right);
    case Op::shift_left:
    case Op::shift_right: return has_bits(right, 0) ? left : nullptr;
    case Op::equal:
    case Op::not_equal:
      if (has_bits(right, 0) && left->op == Op::cast && left->operand()->dtype() == DType::u1) {
        return op == Op::equal ? negated(builder, left->operand()) : left->operand();
      }
      return left == right ? builder.boolean(op == Op::equal) : nullptr;
    case Op::less:
    case Op::less_equal: return left == right ? builder.boolean(op == Op::less_equal) : nullptr;
    default: return nullptr;
  }
}

// `x + 0.0` and `x * 0.0` stay: they differ from x and from 0.0 for -0.0, infinities and NaN.
Value simplify_float(Op op, Value left, Value right) {
  const DType type = left->dtype();
  switch (op) {
    case Op::add: return has_bits(right, sign_bit(type)) ? left : nullptr;
    case Op::sub: return has_bits(right, 0) ? left : nullptr;
    case Op::mul:
    case Op::div: return has_bits(right, encode_float(type, 1)) ? left : nullptr;
    default: return nullptr;
  }
}

}  // namespace

Value simplify(GraphBuilder& builder, Op op, DType type, const Values& operands) {
  const Value first = operands[0];
  switch (op) {
    case Op::select: return simplify_select(builder, first, operands[1], operands[2]);
    case Op::cast: return simplify_cast(builder, first, type);
    case Op::with_derivative:
      return first->is_constant() && operands[1]->is_constant() ? first : nullptr;
    case Op::index_cast: return first->is_constant() ? fold_cast(builder, first, type) : nullptr;
    case Op::bit_cast:
      if (first->is_constant()) return builder.constant(type, first->bits());
      if (first->op == Op::bit_cast) return builder.bit_cast(first->operand(), type);
      if (first->dtype() == type) return first;
      return is_integer(first->dtype()) && is_integer(type) ? builder.cast(first, type) : nullptr;
    default: break;
  }
  if (first->dtype() == DType::u1) {
    if (const Value logic = as_logic(builder, op, operands)) return logic;
  }
  if (const Value folded = fold(builder, op, type, operands)) return folded;
  if (operands.size() == 1) {
    const bool involution = op == Op::neg || op == Op::bit_not;
    if (involution && first->op == op) return first->operand();
    return op == Op::abs && is_integer(type) && !is_signed_integer(type) ? first : nullptr;
  }
  if (is_float(first->dtype())) return simplify_float(op, first, operands[1]);
  return simplify_integer(builder, op, first, operands[1]);
}

}  // namespace taichi_lite::ir
