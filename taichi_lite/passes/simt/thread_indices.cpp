#include "taichi_lite/passes/simt/thread_indices.h"

#include <algorithm>
#include <bit>

namespace taichi_lite::passes {
namespace {

using namespace ir;

bool is_power_of_two(std::int64_t number) {
  return std::has_single_bit(static_cast<std::uint64_t>(number));
}

// How many of the value's lowest bits are sure to be zero.
int low_zeros(Value value, int depth = 8) {
  if (!is_integer(value->dtype())) return 0;
  if (value->is_constant()) return std::countr_zero(value->bits());
  if (depth == 0 || !value->is_movable()) return 0;
  const auto of = [&](Value operand) { return low_zeros(operand, depth - 1); };
  switch (value->op) {
    case Op::cast:
    case Op::index_cast: return of(value->operand());
    case Op::add:
    case Op::sub:
    case Op::min:
    case Op::max:
    case Op::rem:
    case Op::floor_mod: return std::min(of(value->left()), of(value->right()));
    case Op::mul: return of(value->left()) + of(value->right());
    case Op::bit_and: return std::max(of(value->left()), of(value->right()));
    case Op::select: return std::min(of(Select(*value).if_true()), of(Select(*value).if_false()));
    case Op::shift_left:
    case Op::shift_right: {
      if (!value->right()->is_constant()) return 0;
      const int count = static_cast<int>(value->right()->bits() % bit_width(value->dtype()));
      return std::max(of(value->left()) + (value->op == Op::shift_left ? count : -count), 0);
    }
    default: return 0;
  }
}

}  // namespace

bool is_multiple_of(Value value, std::int64_t power_of_two) {
  return is_power_of_two(power_of_two) &&
         low_zeros(value) >= std::countr_zero(static_cast<std::uint64_t>(power_of_two));
}

std::optional<ThreadSplit> split_of_thread(const Node& node) {
  if (!node.is_movable() || node.operands.size() != 2 || node.left()->op != Op::lane_index)
    return std::nullopt;
  const std::int64_t constant = node.right()->integer().value_or(0);
  if (constant <= 0) return std::nullopt;
  if (node.traits().divides)
    return ThreadSplit{constant, node.op == Op::rem || node.op == Op::floor_mod};
  if (node.op == Op::bit_and && is_power_of_two(constant + 1))
    return ThreadSplit{constant + 1, true};
  if (node.op == Op::shift_right && constant < 31) return ThreadSplit{std::int64_t{1} << constant};
  return std::nullopt;
}

Value ThreadIndices::sum(Value base, Value offset, std::int64_t range) {
  if (range == 1) return base;
  const DType type = base->dtype();
  // Only this cast keeps consecutive values consecutive for the vectoriser.
  const Value widened =
      bit_width(type) == 64 ? b_.arithmetic(Op::index_cast, DType::i64, {offset}) : offset;
  const Value total = b_.binary(Op::add, base, b_.cast(widened, type));
  sums_.insert({total, {base, offset, range}});
  return total;
}

Value ThreadIndices::arithmetic(Op op, DType type, const Values& operands) {
  for (std::size_t k = 0; k < (info(op).commutative ? 2U : 1U); ++k) {
    const auto known = sums_.find(operands[k]);
    if (known == sums_.end()) continue;
    const Value other = operands[operands.size() == 1 ? 0 : 1 - k];
    if (const Value simpler = simplify(op, type, known->second, other)) return simpler;
  }
  return b_.arithmetic(op, type, operands);
}

std::pair<Value, Value> ThreadIndices::divide_into_rows(Value value, Value length, bool fits_rows) {
  const auto known = sums_.find(value);
  if (!fits_rows || length->is_constant() || known == sums_.end())
    return {binary(Op::div, value, length), binary(Op::rem, value, length)};
  const auto [base, offset, range] = known->second;
  return {b_.binary(Op::div, base, length), sum(b_.binary(Op::rem, base, length), offset, range)};
}

Value ThreadIndices::simplify(Op op, DType type, Sum left, Value right) {
  const std::int64_t constant = right->integer().value_or(-1);
  switch (op) {
    // Wrapping keeps a multiple of a power of two one.
    case Op::cast:
      if (is_float(type) || bit_width(type) < 32 ||
          !(is_power_of_two(left.range) || left.base->integer() == 0))
        return nullptr;
      return sum(b_.cast(left.base, type), left.offset, left.range);
    case Op::add:
    case Op::sub:
      if (!is_multiple_of(right, left.range)) return nullptr;
      return sum(b_.binary(op, left.base, right), left.offset, left.range);
    case Op::div:
    case Op::rem:
      if (is_signed_integer(type)) return nullptr;
      return divide(op == Op::div ? Op::floor_div : Op::floor_mod, left, constant);
    case Op::floor_div:
    case Op::floor_mod: return divide(op, left, constant);
    case Op::shift_right:
      return constant >= 0 && constant < 31 ? divide(Op::floor_div, left, 1 << constant) : nullptr;
    case Op::bit_and:
      if (constant < 0 || constant >= (1 << 30) || !is_power_of_two(constant + 1)) return nullptr;
      return divide(Op::floor_mod, left, constant + 1);
    default: return nullptr;
  }
}

Value ThreadIndices::divide(Op op, Sum left, std::int64_t divisor) {
  if (divisor <= 0) return nullptr;
  const DType type = left.base->dtype();
  const bool is_exact = left.range % divisor == 0 || is_multiple_of(left.base, divisor);
  const Value base = op == Op::floor_mod && is_exact
                         ? b_.integer(type, 0)
                         : b_.binary(op, left.base, b_.integer(type, divisor));
  if (divisor % left.range == 0)
    return op == Op::floor_div ? base : sum(base, left.offset, left.range);
  if (left.range % divisor != 0) return nullptr;
  const Value offset = b_.binary(op, left.offset, b_.integer(DType::i32, divisor));
  return op == Op::floor_div ? sum(base, offset, left.range / divisor)
                             : sum(b_.integer(type, 0), offset, divisor);
}

}  // namespace taichi_lite::passes
