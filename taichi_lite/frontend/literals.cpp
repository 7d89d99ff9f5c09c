#include "taichi_lite/frontend/literals.h"

#include <algorithm>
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
  return constant_for({number, builder_.real(type, number)});
}

Value Literals::constant_for(Number number) {
  const Value plain = number.rounded;
  if (std::isnan(number.exact) || decode_float(plain->dtype(), plain->bits()) == number.exact)
    return plain;
  Value& constant = constants_[{plain, std::bit_cast<Bits>(number.exact)}];
  if (constant == nullptr) {
    // Its own number keeps it apart from the plain constant, until a pass copies the graph.
    constant =
        builder_.leaf(Op::constant, plain->type,
                      {.immediate = plain->immediate,
                       .subject = ir::Subject::literal(static_cast<int>(constants_.size()))});
    numbers_[constant] = number;
  }
  return constant;
}

Value Literals::compute(const ir::Values& operands,
                        const std::function<Value(const ir::Values&)>& formula) {
  const Value result = formula(operands);
  const auto is_known = [&](Value value) { return value->is_constant() || is_literal(value); };
  const auto literal = std::ranges::find_if(operands, [&](Value v) { return is_literal(v); });
  if (literal == operands.end() || (*literal)->dtype() != result->dtype() ||
      !std::ranges::all_of(operands, is_known))
    return result;
  ir::Values narrow = operands;
  ir::Values wide = operands;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const auto number = numbers_.find(operands[k]);
    if (number == numbers_.end()) continue;
    narrow[k] = number->second.rounded;
    wide[k] = builder_.real(DType::f64, number->second.exact);
  }
  const Value rounded = formula(narrow);
  const Value exact = formula(wide);
  if (!rounded->is_constant() || !exact->is_constant() || exact->dtype() != DType::f64)
    return result;
  const Number number{decode_float(DType::f64, exact->bits()), rounded};
  if (result->is_constant()) return constant_for(number);
  numbers_.emplace(result, number);
  return result;
}

void Literals::add_lookup(Value value, std::function<Value(DType)> pick) {
  lookups_[value] = std::move(pick);
}

void Literals::pass_through(int variable, int element, Value literal) {
  if (is_literal(literal)) elements_[{variable, element}] = numbers_.at(literal);
}

void Literals::note_read(Value get) {
  const auto found =
      elements_.find({get->variable(), ir::VariableAccess(*get).index()->integer().value_or(-1)});
  if (found != elements_.end()) numbers_[get] = found->second;
}

bool Literals::holds_literal(Value value, int depth) const {
  if (numbers_.contains(value) || lookups_.contains(value)) return true;
  if (depth == depth_limit) return false;
  if (value->op == Op::neg) return holds_literal(value->operand(), depth + 1);
  if (value->op != Op::select) return false;
  const ir::Select select(*value);
  return holds_literal(select.if_true(), depth + 1) || holds_literal(select.if_false(), depth + 1);
}

Value Literals::rounded(Value value) {
  if (!holds_literal(value, 0)) return value;
  if (value->is_constant()) return builder_.constant(value->dtype(), value->bits());
  return builder_.binary(Op::with_derivative, value, value);
}

Value Literals::convert(Value value, DType type) {
  ir::GraphBuilder& b = builder_;
  if (type == value->dtype() || !is_float(type) || !holds_literal(value, 0))
    return b.cast(value, type);
  if (const auto lookup = lookups_.find(value); lookup != lookups_.end())
    return lookup->second(type);
  if (!is_literal(value)) {
    if (value->op == Op::neg) return b.unary(Op::neg, convert(value->operand(), type));
    const ir::Select select(*value);
    const Value if_true = convert(select.if_true(), type);
    return b.select(select.condition(), if_true, convert(select.if_false(), type));
  }
  const Number number = numbers_.at(value);
  const Value exact = b.real(type, number.exact);
  if (value->is_constant()) return exact;
  const Value held = b.cast(value, type);
  const Value is_unchanged = ir::same_bits(b, value, number.rounded);
  return b.binary(Op::with_derivative, b.select(is_unchanged, exact, held), held);
}

}  // namespace taichi_lite::frontend
