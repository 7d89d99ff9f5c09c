#include "taichi_lite/ops/ranks.h"

#include <limits>

namespace taichi_lite::ops {
namespace {

constexpr std::int32_t sign = std::numeric_limits<std::int32_t>::min();
constexpr std::int32_t highest = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t lowest_rank = std::numeric_limits<std::int64_t>::min();

Number as_i32(const Number& value) { return dsl::cast(value, DType::i32); }

Number packed(const Number& order, const Number& low_bits, Combine best) {
  return (dsl::cast(best == Combine::min ? ~order : order, DType::i64) << 32) | low_bits;
}

}  // namespace

bool has_ranks(DType dtype, std::int64_t positions) {
  return bit_width(dtype) <= 32 && positions <= highest;
}

Number rank_of(const Number& value, const Number& position, Combine best) {
  const Number countdown = (highest - position) << 1;
  if (value.dtype() == DType::u32) return packed(as_i32(value) ^ sign, countdown, best);
  if (is_integer(value.dtype())) return packed(as_i32(value), countdown, best);
  const Number number = dsl::cast(value, DType::f32);
  const Number bits = dsl::bit_cast(number, DType::i32);
  const Number order = dsl::select(bits < 0, sign - bits, bits);
  const Number sign_bit = dsl::cast(dsl::bit_cast(number, DType::u32) >> 31, DType::i64);
  return dsl::select(is_nan(number), lowest_rank, packed(order, countdown | sign_bit, best));
}

Number is_lowest_rank(const Number& rank) { return rank == lowest_rank; }

Number value_of_rank(const Number& rank, DType dtype, Combine best) {
  const Number stored = as_i32(rank >> 32);
  const Number order = best == Combine::min ? ~stored : stored;
  if (is_integer(dtype)) return dsl::cast(dtype == DType::u32 ? order ^ sign : order, dtype);
  const Number bits = dsl::select((as_i32(rank) & 1) != 0, sign - order, order);
  return dsl::cast(dsl::bit_cast(bits, DType::f32), dtype);
}

Number position_of_rank(const Number& rank) { return highest - ((rank >> 1) & highest); }

}  // namespace taichi_lite::ops
