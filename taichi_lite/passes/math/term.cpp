#include "taichi_lite/passes/math/term.h"

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes::math {
namespace {

ir::Values values_of(const Terms& terms) {
  ir::Values values;
  for (const Term& term : terms) values.push_back(term.value());
  return values;
}

Terms terms_of(const ir::Values& values, Term sibling) {
  Terms terms;
  for (const ir::Value value : values) terms.push_back(sibling.with(value));
  return terms;
}

}  // namespace

Term Operand::beside(const Operand& other) const {
  if (term_) return *term_;
  expect(other.term_.has_value(), "a number takes its type from a term");
  return real_ ? other.term_->real(*real_) : other.term_->integer(integer_);
}

Term unary(ir::Op op, Term operand) {
  return operand.with(operand.builder().unary(op, operand.value()));
}

Term binary(ir::Op op, const Operand& left, const Operand& right) {
  const Term first = left.beside(right);
  return first.with(first.builder().binary(op, first.value(), right.beside(left).value()));
}

Term select(Term condition, const Operand& if_true, const Operand& if_false) {
  const Term first = if_true.beside(if_false);
  const Term second = if_false.beside(if_true);
  return first.with(first.builder().select(condition.value(), first.value(), second.value()));
}

Term mul_add(Term a, const Operand& b, const Operand& c) {
  if (!a.fused()) return (a * b) + c;
  return a.with(a.builder().mul_add(a.value(), b.beside(a).value(), c.beside(a).value()));
}

Term cast(Term x, DType type) { return x.with(x.builder().cast(x.value(), type)); }

Term bit_cast(Term x, DType type) { return x.with(x.builder().bit_cast(x.value(), type)); }

Terms unless(Term condition, const Terms& usual, const std::function<Terms()>& rare) {
  const ir::Values results = condition.builder().branch(
      condition.value(), [&] { return values_of(rare()); }, [&] { return values_of(usual); });
  return terms_of(results, condition);
}

Terms loop(const Terms& initial, const std::function<Terms(const Terms&)>& body) {
  const Term sibling = initial.front();
  // Unrolling the reduction of a huge angle takes NVIDIA's assembler 0.2 s for each sine.
  const ir::Values results = sibling.builder().loop(
      values_of(initial),
      [&](const ir::Values& state) { return values_of(body(terms_of(state, sibling))); },
      {.rolled = true});
  return terms_of(results, sibling);
}

void exit_if(Term condition, const Terms& results) {
  condition.builder().exit_if(condition.value(), values_of(results));
}

}  // namespace taichi_lite::passes::math
