#include "taichi_lite/passes/math/expand_halves.h"

#include <algorithm>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool involves_half(const Node& node) {
  if (node.category() != Category::arithmetic || node.op == Op::select || node.op == Op::bit_cast)
    return false;
  return is_half(node.dtype()) || is_half(node.operand_type());
}

class HalfExpander : public Rewriter {
 public:
  HalfExpander(const Graph& graph, const Target& target) : Rewriter(graph), target_(target) {}

 private:
  void rewrite(const Node& node) override {
    GraphBuilder& b = builder();
    // The conversions depend on exact rounding, and a fused product would skip one.
    if (involves_half(node)) b.set_fast_math(false);
    if (!involves_half(node) || is_native(node)) {
      copy(node);
      return;
    }
    Values operands = mapped(node.operands);
    for (Value& operand : operands) operand = is_half(operand->dtype()) ? widen(operand) : operand;
    if (!is_half(node.dtype())) {
      replace(&node, b.arithmetic(node.op, node.dtype(), std::move(operands)));
    } else if (node.op == Op::cast) {
      replace(&node, narrow(to_single(operands.front()), node.dtype()));
    } else {
      replace(&node, narrow(b.arithmetic(node.op, DType::f32, std::move(operands)), node.dtype()));
    }
  }

  [[nodiscard]] bool computes(DType half) const {
    return half == DType::f16 ? target_.computes_f16 : target_.computes_bf16;
  }

  [[nodiscard]] bool converts(DType half) const {
    return half == DType::f16 ? target_.converts_f16 : target_.computes_bf16;
  }

  // An f32 has over twice the digits of a half, so rounding to it first changes no sum or product.
  [[nodiscard]] bool is_native(const Node& node) const {
    // A GPU rounds any type to f16 in one step. Only the newest do that for bf16.
    if (node.op == Op::cast)
      return node.dtype() == DType::f16 && target_.computes_f16 &&
             bit_width(node.operand_type()) > 16;
    const bool has_instruction = node.op == Op::add || node.op == Op::sub || node.op == Op::mul ||
                                 info(node.op).rule == TypeRule::comparison;
    return has_instruction && computes(node.operand_type());
  }

  Value word(Bits bits) { return builder().constant(DType::u32, bits); }
  Value apply(Op op, Value left, Bits right) { return builder().binary(op, left, word(right)); }
  Value as_word(Value value) { return builder().bit_cast(value, DType::u32); }
  Value as_single(Value value) { return builder().bit_cast(value, DType::f32); }

  // The 11 bits that a double cannot hold of a large integer become one bit, set if any of them is.
  Value to_double(Value value) {
    GraphBuilder& b = builder();
    const DType type = value->dtype();
    const Value nearest = b.cast(value, DType::f64);
    if (is_float(type) || bit_width(type) < 64) return nearest;
    const Value low = b.constant(type, 0x7ff);
    const Value carry = b.binary(Op::add, b.binary(Op::bit_and, value, low), low);
    const Value shortened =
        b.binary(Op::bit_and, b.binary(Op::bit_or, value, carry), b.unary(Op::bit_not, low));
    const Value fits = b.binary(Op::less, b.unary(Op::abs, nearest), b.real(DType::f64, 0x1p53));
    return b.select(fits, nearest, b.cast(shortened, DType::f64));
  }

  // Rounds to odd, so that rounding again to a half gives what rounding once would.
  Value to_single(Value value) {
    GraphBuilder& b = builder();
    if (value->dtype() == DType::f32 || bit_width(value->dtype()) <= 16)
      return b.cast(value, DType::f32);
    const Value exact = to_double(value);
    const Value nearest = b.cast(exact, DType::f32);
    const Value size = b.unary(Op::abs, exact);
    const Value rounded_size = b.unary(Op::abs, b.cast(nearest, DType::f64));
    const Value went_up = b.binary(Op::less, size, rounded_size);
    const Value inexact = b.binary(Op::bit_or, went_up, b.binary(Op::less, rounded_size, size));
    const Value truncated = b.binary(Op::sub, as_word(nearest), b.cast(went_up, DType::u32));
    return as_single(b.binary(Op::bit_or, truncated, b.cast(inexact, DType::u32)));
  }

  Value widen(Value half) {
    GraphBuilder& b = builder();
    if (half->is_constant() || converts(half->dtype())) return b.cast(half, DType::f32);
    const Value bits = b.cast(b.bit_cast(half, DType::u16), DType::u32);
    if (half->dtype() == DType::bf16) return as_single(apply(Op::shift_left, bits, 16));
    const Value magnitude = apply(Op::bit_and, bits, 0x7fff);
    const Value shifted = apply(Op::shift_left, magnitude, 13);
    const Value subnormal = b.binary(Op::mul, b.cast(b.cast(magnitude, DType::i32), DType::f32),
                                     b.real(DType::f32, 0x1p-24));
    const Value finite = b.select(apply(Op::less, magnitude, 0x400), as_word(subnormal),
                                  apply(Op::add, shifted, (127 - 15) << 23));
    const Value size = b.select(apply(Op::less, magnitude, 0x7c00), finite,
                                apply(Op::bit_or, shifted, 0x7f800000));
    return as_single(
        b.binary(Op::bit_or, size, apply(Op::shift_left, apply(Op::bit_and, bits, 0x8000), 16)));
  }

  // Drops the low bits, rounding to nearest with ties to even.
  Value round_off(Value bits, Bits count) {
    const Value odd = apply(Op::bit_and, apply(Op::shift_right, bits, count), 1);
    const Value biased =
        builder().binary(Op::add, apply(Op::add, bits, (Bits{1} << (count - 1)) - 1), odd);
    return apply(Op::shift_right, biased, count);
  }

  Value narrow(Value single, DType type) {
    GraphBuilder& b = builder();
    if (converts(type)) return b.cast(single, type);
    const Value magnitude = apply(Op::bit_and, as_word(single), 0x7fffffff);
    Value size = round_off(magnitude, 16);
    if (type == DType::f16) {
      // Beside 0.5, the last place of an f32 is the smallest f16 subnormal.
      const Value beside_half =
          as_word(b.binary(Op::add, as_single(magnitude), b.real(DType::f32, 0.5)));
      const Value normal =
          apply(Op::min, round_off(apply(Op::sub, magnitude, (127 - 15) << 23), 13), 0x7c00);
      size = b.select(apply(Op::less, magnitude, (127 - 14) << 23),
                      apply(Op::sub, beside_half, 0x3f000000), normal);
    }
    size = b.select(apply(Op::less_equal, magnitude, 0x7f800000), size,
                    word(type == DType::f16 ? 0x7e00 : 0x7fc0));
    const Value sign = apply(Op::bit_and, apply(Op::shift_right, as_word(single), 16), 0x8000);
    return b.bit_cast(b.cast(b.binary(Op::bit_or, size, sign), DType::u16), type);
  }

  const Target& target_;
};

}  // namespace

void expand_halves(Kernel& kernel, const Target& target) {
  for (Task& task : kernel.tasks) {
    for (auto* graph : {&task.graph, &task.setup}) {
      if (*graph && std::ranges::any_of((*graph)->nodes, involves_half))
        *graph = HalfExpander(**graph, target).run();
    }
  }
}

}  // namespace taichi_lite::passes
