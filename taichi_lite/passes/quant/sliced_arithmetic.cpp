#include "taichi_lite/passes/quant/sliced_arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::passes {

using namespace ir;
using Form = Sliced::Form;

// This bounds the time that is spent on a body before it is given up.
constexpr int most_gates = 20000;

void SlicedArithmetic::require(bool holds, const char* otherwise) const {
  if (!holds) throw Obstacle{builder_.location(), otherwise};
}

Planes SlicedArithmetic::apply(Op op, DType type, std::span<const Planes> operands) {
  std::optional<Planes> result = planes_.apply(op, type, operands);
  require(result.has_value(), "this operation has no bitwise form");
  require(planes_.gates() <= most_gates, "its arithmetic is too wide");
  return std::move(result).value();
}

Planes SlicedArithmetic::planes_of(const Sliced& value) {
  if (value.form == Form::planes) return value.planes;
  const DType type = value.scalar->dtype();
  require(is_integer(type), "a float differs from element to element");
  Planes start = planes_.broadcast(value.scalar);
  if (value.is_uniform()) return start;
  Planes index = apply(Op::add, type, std::array{start, planes_.positions(type)});
  if (value.period == 0) return index;
  require(std::has_single_bit(static_cast<Bits>(value.period)),
          "this operation has no bitwise form");
  const Planes low = planes_.broadcast(builder_.integer(type, value.period - 1));
  return apply(Op::bit_and, type, std::array{index, low});
}

Value SlicedArithmetic::lowest(Value count) {
  const Scalar one = scalar(builder_.integer(word_, 1));
  const Scalar some = one.apply(Op::shift_left, scalar(count).as(word_)) - one;
  return select(scalar(count) < count_, some, scalar(planes_.ones())).value;
}

Value SlicedArithmetic::below(Value start, Value limit) {
  // The indices may wrap within the word. Those below the limit lie from the place of the type's
  // least value to the limit's, on a circle.
  const DType type = start->dtype();
  const Scalar first = scalar(start).as(unsigned_integer(bit_width(type)));
  const Scalar from = first.with_bits(is_signed_integer(type) ? sign_bit(type) : 0) - first;
  const Scalar to = scalar(limit).as(first.value->dtype()) - first;
  const Scalar later = scalar(lowest(from.value)).apply(Op::bit_not);
  const Scalar earlier = scalar(lowest(to.value));
  return select(to < from, earlier | later, earlier & later).value;
}

// A test of the loop's index against a border, which needs no planes of either.
Value SlicedArithmetic::compare_index(Op op, const Sliced& left, const Sliced& right) {
  const Scalar start = scalar(left.is_uniform() ? right.scalar : left.scalar);
  const Value border = left.is_uniform() ? left.scalar : right.scalar;
  const Scalar less = scalar(below(start.value, border));
  const Scalar place = (scalar(border) - start).as(unsigned_integer(bit_width(border->dtype())));
  const Scalar equal = (place < count_).as(word_).apply(Op::shift_left, place.as(word_));
  const Scalar at_most = less | equal;
  if (op == Op::equal) return equal.value;
  if (op == Op::not_equal) return equal.apply(Op::bit_not).value;
  if (right.is_uniform()) return (op == Op::less ? less : at_most).value;
  return (op == Op::less ? at_most : less).apply(Op::bit_not).value;
}

// Arithmetic on the loop's index and a uniform value, where the result has a simple form.
std::optional<Sliced> SlicedArithmetic::on_index(Op op, const Sliced& left, const Sliced& right) {
  const bool index_first = left.is_index() && right.is_uniform();
  if (!index_first && !(left.is_uniform() && right.is_index())) return std::nullopt;
  if (op == Op::add || (op == Op::sub && index_first))
    return Sliced{Form::rising, builder_.binary(op, left.scalar, right.scalar)};
  if (info(op).rule == TypeRule::comparison && distance_of(index_first ? left : right))
    return Sliced::of(planes_.from_bit(compare_index(op, left, right), false, DType::u1));
  const std::int64_t constant = index_first ? right.scalar->integer().value_or(0) : 0;
  if (constant <= 0 || constant >= narrow_offset_limit) return std::nullopt;
  const std::int64_t period = op == Op::bit_and ? constant + 1 : constant;
  const bool wraps =
      op == Op::floor_mod || (op == Op::bit_and && std::has_single_bit(static_cast<Bits>(period)));
  if (wraps && distance_of(left)) return Sliced{Form::rising, left.scalar, period};
  return std::nullopt;
}

std::optional<std::int64_t> SlicedArithmetic::distance_of(const Sliced& index) const {
  const analysis::LinearForm form =
      analysis::linear_form(index.scalar, bit_width(index.scalar->dtype()));
  const bool follows = form.terms == std::vector{analysis::LinearForm::Multiple{own_, count_}};
  const bool is_small = -narrow_offset_limit < form.constant && form.constant < narrow_offset_limit;
  return follows && is_small ? std::optional(form.constant) : std::nullopt;
}

Sliced SlicedArithmetic::compute(Op op, DType type, const std::vector<Sliced>& operands) {
  require(info(op).is_movable(), "this statement cannot run for a whole word");
  if (std::ranges::all_of(operands, &Sliced::is_uniform)) {
    Values scalars;
    for (const Sliced& each : operands) scalars.push_back(each.scalar);
    return {.scalar = builder_.arithmetic(op, type, std::move(scalars))};
  }
  if (op == Op::select && operands[0].is_uniform() && operands[0].scalar->is_constant())
    return operands[operands[0].scalar->bits() != 0 ? 1 : 2];
  if (operands.size() == 2) {
    if (std::optional<Sliced> simple = on_index(op, operands[0], operands[1])) return *simple;
  }
  std::vector<Planes> planes;
  planes.reserve(operands.size());
  for (const Sliced& each : operands) planes.push_back(planes_of(each));
  return Sliced::of(apply(op, type, planes));
}

}  // namespace taichi_lite::passes
