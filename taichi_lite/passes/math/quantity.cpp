#include "taichi_lite/passes/math/quantity.h"

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes::math {
namespace {

ir::Values values_of(const Quantities& quantities) {
  ir::Values values;
  for (const Quantity& quantity : quantities) values.push_back(quantity.value());
  return values;
}

Quantities quantities_of(const ir::Values& values, Quantity sibling) {
  Quantities quantities;
  for (const ir::Value value : values) quantities.push_back(sibling.with(value));
  return quantities;
}

}  // namespace

Quantity Operand::beside(const Operand& other) const {
  if (quantity_) return *quantity_;
  expect(other.quantity_.has_value(), "a number takes its type from a quantity");
  return real_ ? other.quantity_->real(*real_) : other.quantity_->integer(integer_);
}

Quantity unary(ir::Op op, Quantity operand) {
  return operand.with(operand.builder().unary(op, operand.value()));
}

Quantity binary(ir::Op op, const Operand& left, const Operand& right) {
  const Quantity first = left.beside(right);
  return first.with(first.builder().binary(op, first.value(), right.beside(left).value()));
}

Quantity select(Quantity condition, const Operand& if_true, const Operand& if_false) {
  const Quantity first = if_true.beside(if_false);
  const Quantity second = if_false.beside(if_true);
  return first.with(first.builder().select(condition.value(), first.value(), second.value()));
}

Quantity mul_add(Quantity a, const Operand& b, const Operand& c) {
  if (!a.fused()) return (a * b) + c;
  return a.with(a.builder().mul_add(a.value(), b.beside(a).value(), c.beside(a).value()));
}

Quantity cast(Quantity x, DType type) { return x.with(x.builder().cast(x.value(), type)); }

Quantity bit_cast(Quantity x, DType type) { return x.with(x.builder().bit_cast(x.value(), type)); }

Quantities unless(Quantity condition, const Quantities& usual,
                  const std::function<Quantities()>& rare) {
  const ir::Values results = condition.builder().branch(
      condition.value(), [&] { return values_of(rare()); }, [&] { return values_of(usual); });
  return quantities_of(results, condition);
}

Quantities loop(const Quantities& initial,
                const std::function<Quantities(const Quantities&)>& body) {
  const Quantity sibling = initial.front();
  // Unrolling the reduction of a huge angle takes NVIDIA's assembler 0.2 s for each sine.
  const ir::Values results = sibling.builder().loop(
      values_of(initial),
      [&](const ir::Values& state) { return values_of(body(quantities_of(state, sibling))); },
      {.rolled = true});
  return quantities_of(results, sibling);
}

void exit_if(Quantity condition, const Quantities& results) {
  condition.builder().exit_if(condition.value(), values_of(results));
}

}  // namespace taichi_lite::passes::math
