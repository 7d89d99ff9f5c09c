#include "taichi_lite/frontend/literals.h"

#include <bit>
#include <cmath>
#include <utility>

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Value;

// Shared subexpressions would make an unbounded search exponential.
constexpr int depth_limit = 8;

}  // namespace

Value Literals::add(DType type, double number) {
  const Bits rounded = encode_float(type, number);
  if (std::isnan(number) || decode_float(type, rounded) == number)
    return builder_.constant(type, rounded);
  Value& constant = constants_[{type, std::bit_cast<Bits>(number)}];
  if (constant == nullptr) {
    // Its own number keeps it apart from the plain constant, until a pass copies the graph.
    constant = builder_.leaf(Op::constant, ir::Type::of(type),
                             {.immediate = static_cast<std::int64_t>(rounded),
                              .target = static_cast<int>(constants_.size())});
    numbers_[constant] = number;
  }
  return constant;
}

std::optional<double> Literals::number_of(Value value) const {
  const auto found = numbers_.find(value);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

void Literals::add_lookup(Value value, std::function<Value(DType)> pick) {
  lookups_[value] = std::move(pick);
}

void Literals::pass_through(int variable, int element, Value literal) {
  if (const auto number = number_of(literal)) elements_[{variable, element}] = *number;
}

void Literals::note_read(Value get) {
  const auto found = elements_.find({get->target, get->operands[0]->integer().value_or(-1)});
  if (found != elements_.end()) numbers_[get] = found->second;
}

bool Literals::holds_literal(Value value, int depth) const {
  if (numbers_.contains(value) || lookups_.contains(value)) return true;
  if (depth == depth_limit) return false;
  if (value->op == Op::neg) return holds_literal(value->operands[0], depth + 1);
  return value->op == Op::select && (holds_literal(value->operands[1], depth + 1) ||
                                     holds_literal(value->operands[2], depth + 1));
}

Value Literals::rounded(Value value) {
  if (!holds_literal(value, 0)) return value;
  if (value->is_constant()) return builder_.constant(value->dtype(), value->bits());
  return builder_.binary(Op::with_derivative, value, value);
}

Value Literals::convert(Value value, DType type) {
  ir::Builder& b = builder_;
  if (type == value->dtype() || !is_float(type) || !holds_literal(value, 0))
    return b.cast(value, type);
  if (const auto lookup = lookups_.find(value); lookup != lookups_.end())
    return lookup->second(type);
  if (value->op == Op::neg) return b.unary(Op::neg, convert(value->operands[0], type));
  if (value->op == Op::select) {
    const Value if_true = convert(value->operands[1], type);
    return b.select(value->operands[0], if_true, convert(value->operands[2], type));
  }
  const double number = numbers_.at(value);
  if (value->is_constant()) return b.real(type, number);
  const Value held = b.cast(value, type);
  const Value is_unchanged = ir::same_bits(b, value, b.real(value->dtype(), number));
  return b.binary(Op::with_derivative, b.select(is_unchanged, b.real(type, number), held), held);
}

}  // namespace taichi_lite::frontend
