#include "taichi_lite/passes/quant/bit_planes.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace taichi_lite::passes {

using ir::Op;
using ir::Value;

Value PlaneArithmetic::gate(Op op, Value left, Value right) {
  if (!left->is_constant() && !right->is_constant()) ++gates_;
  return builder_.binary(op, left, right);
}

Value PlaneArithmetic::blend(Value mask, Value if_set, Value if_clear) {
  if (if_set == if_clear) return if_set;
  return gate(Op::bit_or, gate(Op::bit_and, mask, if_set),
              gate(Op::bit_and, inverted(mask), if_clear));
}

// Clears the planes that `most` rules out, and lowers it to what the others allow.
Planes PlaneArithmetic::bounded(Planes planes, Bits most) const {
  Bits possible = 0;
  for (int k = 0; Value& bit : planes.bits) {
    if ((most >> k) == 0) bit = zeros();
    if (bit != zeros()) possible |= Bits{1} << k;
    ++k;
  }
  planes.most = std::min(most, possible);
  return planes;
}

std::optional<Bits> PlaneArithmetic::constant_of(const Planes& planes) const {
  Bits value = 0;
  for (std::size_t k = 0; k < planes.bits.size(); ++k) {
    if (planes.bits[k] == zeros()) continue;
    if (planes.bits[k] != ones()) return std::nullopt;
    value |= Bits{1} << k;
  }
  return value;
}

Planes PlaneArithmetic::broadcast(Value scalar) {
  const DType type = scalar->dtype();
  Planes planes{type};
  for (int k = 0; k < bit_width(type); ++k) {
    const Value bit = builder_.binary(Op::bit_and, scalar, builder_.constant(type, Bits{1} << k));
    planes.bits.push_back(builder_.select(builder_.cast(bit, DType::u1), ones(), zeros()));
  }
  return bounded(std::move(planes));
}

Planes PlaneArithmetic::positions(DType type) {
  Planes planes{type};
  for (int k = 0; k < bit_width(type); ++k) {
    Bits pattern = 0;
    for (Bits position = 0; std::cmp_less(position, bit_width(word_)); ++position)
      pattern |= ((position >> k) & 1) << position;
    planes.bits.push_back(builder_.constant(word_, pattern));
  }
  return bounded(std::move(planes));
}

Planes PlaneArithmetic::from_bit(Value bit, bool is_signed, DType type) {
  Planes planes{type, ir::Values(bit_width(type), is_signed ? bit : zeros())};
  planes.bits[0] = bit;
  return bounded(std::move(planes));
}

Planes PlaneArithmetic::bitwise(Op op, const Planes& left, const Planes& right) {
  Planes result{left.dtype};
  for (std::size_t k = 0; k < left.bits.size(); ++k)
    result.bits.push_back(gate(op, left.bits[k], right.bits[k]));
  return bounded(std::move(result));
}

Planes PlaneArithmetic::complement(Planes planes) {
  for (Value& bit : planes.bits) bit = inverted(bit);
  return bounded(std::move(planes));
}

Planes PlaneArithmetic::sum(const Planes& left, const Planes& right, bool carry) {
  Planes result{left.dtype};
  Value carried = carry ? ones() : zeros();
  for (std::size_t k = 0; k < left.bits.size(); ++k) {
    const Value either = gate(Op::bit_xor, left.bits[k], right.bits[k]);
    result.bits.push_back(gate(Op::bit_xor, either, carried));
    carried = gate(Op::bit_or, gate(Op::bit_and, left.bits[k], right.bits[k]),
                   gate(Op::bit_and, either, carried));
  }
  Bits most = 0;
  const bool is_unbounded = carry || __builtin_add_overflow(left.most, right.most, &most);
  return bounded(std::move(result), is_unbounded ? ~Bits{0} : most);
}

// To the right if `left_by` is negative.
Planes PlaneArithmetic::shifted(const Planes& planes, int left_by) {
  const int width = bit_width(planes.dtype);
  const Value above = is_signed_integer(planes.dtype) ? planes.bits.back() : zeros();
  Planes result{planes.dtype};
  for (int from = -left_by; from < width - left_by; ++from) {
    const Value outside = from < 0 ? zeros() : above;
    result.bits.push_back(from >= 0 && from < width ? planes.bits[from] : outside);
  }
  return bounded(std::move(result));
}

Planes PlaneArithmetic::product(const Planes& left, const Planes& right) {
  const Planes zero = broadcast(builder_.constant(left.dtype, 0));
  Planes result = zero;
  for (int k = 0; std::cmp_less(k, std::bit_width(right.most)); ++k)
    result = sum(result, choose(right.bits[k], shifted(left, k), zero), false);
  return result;
}

Planes PlaneArithmetic::choose(Value mask, const Planes& if_set, const Planes& if_clear) {
  Planes result{if_set.dtype};
  for (std::size_t k = 0; k < if_set.bits.size(); ++k)
    result.bits.push_back(blend(mask, if_set.bits[k], if_clear.bits[k]));
  return bounded(std::move(result), std::max(if_set.most, if_clear.most));
}

Planes PlaneArithmetic::converted(const Planes& planes, DType type) {
  const Value above = is_signed_integer(planes.dtype) ? planes.bits.back() : zeros();
  Planes result{type, planes.bits};
  result.bits.resize(bit_width(type), above);
  return bounded(std::move(result), above == zeros() ? planes.most : ~Bits{0});
}

// The upper planes of a small signed number are all one value, so both comparisons skip repeats.
Value PlaneArithmetic::differs(const Planes& left, const Planes& right) {
  Value any = zeros();
  Value last = nullptr;
  for (const Value bit : bitwise(Op::bit_xor, left, right).bits) {
    if (bit != std::exchange(last, bit)) any = gate(Op::bit_or, any, bit);
  }
  return any;
}

Value PlaneArithmetic::is_less(const Planes& left, const Planes& right) {
  Value less = zeros();
  std::pair<Value, Value> last;
  for (std::size_t k = 0; k < left.bits.size(); ++k) {
    std::pair bits{left.bits[k], right.bits[k]};
    if (is_signed_integer(left.dtype) && k + 1 == left.bits.size())
      std::swap(bits.first, bits.second);
    if (bits == std::exchange(last, bits)) continue;
    const Value clear = inverted(bits.first);
    less = gate(Op::bit_or, gate(Op::bit_and, clear, bits.second),
                gate(Op::bit_and, less, gate(Op::bit_or, clear, bits.second)));
  }
  return less;
}

std::optional<Planes> PlaneArithmetic::apply(Op op, DType type, std::span<const Planes> operands) {
  if (is_float(type)) return std::nullopt;
  const Planes& left = operands.front();
  const Planes& right = operands.back();
  const Planes zero = broadcast(builder_.constant(left.dtype, 0));
  const auto truth = [&](Value bit) { return from_bit(bit, false, DType::u1); };
  switch (op) {
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return bitwise(op, left, right);
    case Op::bit_not: return complement(left);
    case Op::add: return sum(left, right, false);
    case Op::sub: return sum(left, complement(right), true);
    case Op::neg: return sum(zero, complement(left), true);
    case Op::abs: return choose(is_less(left, zero), sum(zero, complement(left), true), left);
    case Op::mul: return left.most < right.most ? product(right, left) : product(left, right);
    case Op::min: return choose(is_less(left, right), left, right);
    case Op::max: return choose(is_less(left, right), right, left);
    case Op::equal: return truth(inverted(differs(left, right)));
    case Op::not_equal: return truth(differs(left, right));
    case Op::less: return truth(is_less(left, right));
    case Op::less_equal: return truth(inverted(is_less(right, left)));
    case Op::select: return choose(left.bits[0], operands[1], right);
    case Op::cast:
    case Op::index_cast:
      return type == DType::u1 ? truth(differs(left, zero)) : converted(left, type);
    case Op::shift_left:
    case Op::shift_right: {
      const std::optional<Bits> count = constant_of(right);
      if (!count) return std::nullopt;
      const int distance = static_cast<int>(*count % static_cast<Bits>(bit_width(type)));
      return shifted(left, op == Op::shift_left ? distance : -distance);
    }
    default: return std::nullopt;
  }
}

}  // namespace taichi_lite::passes
