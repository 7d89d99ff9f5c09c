#include "taichi_lite/ops/combine.h"

#include <limits>
#include <utility>

#include "taichi_lite/ops/ranks.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/reduction.h"

namespace taichi_lite::ops {
namespace {

// This many 32-bit numbers, and the destination's own, still sum within 63 bits.
constexpr std::int64_t longest_integer_mean = (std::int64_t{1} << 31) - 2;

constexpr double infinity = std::numeric_limits<double>::infinity();

// As an i64. It is 0 for any integer.
Number sign_of(const Number& value) {
  if (!is_float(value.dtype())) return dsl::cast(value, DType::i64) & 0;
  return dsl::cast(dsl::bit_cast(dsl::cast(value, DType::f64), DType::i64) < 0, DType::i64);
}

Number number_or(double replacement, const Number& value) {
  if (!is_float(value.dtype())) return value;
  return dsl::select(is_nan(value), static_cast<float>(replacement), value);
}

}  // namespace

Reduce reduce_named(std::string_view name) {
  if (name == "add" || name == "sum") return Reduce::add;
  if (name == "mul" || name == "prod" || name == "multiply") return Reduce::mul;
  if (name == "min" || name == "amin") return Reduce::min;
  if (name == "max" || name == "amax") return Reduce::max;
  if (name == "mean") return Reduce::mean;
  throw Error(ErrorKind::argument,
              concatenate("reduce must be 'add', 'mul', 'min', 'max' or 'mean', not '", name, "'"));
}

Plan::Plan(Reduce reduce, DType dtype, bool return_arg, std::int64_t longest)
    : stored(dtype == DType::u1 ? DType::u8 : dtype), total(stored) {
  if (return_arg && reduce != Reduce::min && reduce != Reduce::max) {
    throw Error(ErrorKind::argument, "return_arg needs reduce='min' or reduce='max'");
  }
  const bool is_boolean = dtype == DType::u1;
  switch (reduce) {
    case Reduce::none: stored = total = unsigned_integer(bit_width(stored)); return;
    case Reduce::min: combine = Combine::min; return;
    case Reduce::max: combine = Combine::max; return;
    case Reduce::add: combine = is_boolean ? Combine::max : Combine::add; break;
    case Reduce::mul: combine = is_boolean ? Combine::min : Combine::mul; break;
    case Reduce::mean:
      if (is_boolean) throw Error(ErrorKind::type, "booleans have no mean; convert them first");
      if (is_integer(dtype) && bit_width(dtype) >= 32 && longest > longest_integer_mean) {
        throw Error(ErrorKind::argument, concatenate("a mean of ", name(dtype), " takes at most ",
                                                     longest_integer_mean, " elements"));
      }
      combine = Combine::add;
      total = is_float(dtype) ? DType::f64 : DType::i64;
      in_halves = is_integer(dtype) && bit_width(dtype) == 64;
      return;
  }
  if (is_half(dtype)) total = DType::f32;
}

Bits identity(Combine combine, DType dtype) {
  switch (combine) {
    case Combine::mul: return identity(Reduction::mul, dtype);
    case Combine::min:
      return is_float(dtype) ? encode_float(dtype, infinity) : identity(Reduction::min, dtype);
    case Combine::max:
      return is_float(dtype) ? encode_float(dtype, -infinity) : identity(Reduction::max, dtype);
    default: return identity(Reduction::add, dtype);
  }
}

Number combined(Combine combine, const Number& total, const Number& next) {
  switch (combine) {
    case Combine::assign: return next;
    case Combine::add: return total + next;
    case Combine::mul: return total * next;
    default: break;
  }
  const bool is_min = combine == Combine::min;
  if (is_integer(total.dtype())) return is_min ? dsl::min(total, next) : dsl::max(total, next);
  // The inner choice is one instruction on x64, and keeps a total that is NaN.
  return dsl::select(is_nan(next), next,
                     dsl::select(is_min ? next < total : next > total, next, total));
}

Number part_of(Part part, DType total, const Number& value, const Number& position,
               const Number& other) {
  switch (part) {
    case Part::value: break;
    case Part::high_half: return dsl::cast(value >> 32, total);
    case Part::low_half: return dsl::cast(dsl::cast(value, DType::u32), total);
    case Part::ordinal: return dsl::cast(position + 1, total);
    case Part::winner_position:
      return dsl::cast(dsl::select(is_tie(value, other), position, -1), total);
    case Part::winner_and_sign:
      return part_of(Part::winner_position, total, value, (2 * position) + sign_of(value), other);
    case Part::tie: return dsl::cast(is_tie(value, other), total);
    case Part::high_rank: return rank_of(value, position, Combine::max);
    case Part::low_rank: return rank_of(value, position, Combine::min);
    case Part::number_or_lowest: return number_or(-infinity, dsl::cast(value, total));
    case Part::number_or_highest: return number_or(infinity, dsl::cast(value, total));
    case Part::nonzero_or_one: return dsl::select(value == 0, 1, dsl::cast(value, total));
    case Part::is_zero: return dsl::cast(value == 0, total);
    case Part::exponential: return shifted_exponential(dsl::cast(value, total), other);
    case Part::squared_deviation: {
      const Number deviation = dsl::cast(value, total) - other;
      return deviation * deviation;
    }
    case Part::product: return dsl::cast(value, total) * dsl::cast(other, total);
  }
  return dsl::cast(value, total);
}

Number is_nan(const Number& value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

Number is_minus_infinity(const Number& value) { return value == static_cast<float>(-infinity); }

Number shifted_exponential(const Number& value, const Number& shift) {
  return dsl::select(is_minus_infinity(value), 0, dsl::exp(value - shift));
}

Number is_tie(const Number& left, const Number& right) {
  return (left == right) | (is_nan(left) & is_nan(right));
}

Number narrowed(dsl::Builder& builder, const Number& total, DType dtype) {
  const Number result = dsl::cast(total, dtype);
  if (is_integer(dtype)) return result;
  // The choice is between integers, which no backend is free to turn into another NaN.
  const DType word = unsigned_integer(bit_width(dtype));
  const Bits quiet = encode_float(dtype, std::numeric_limits<double>::quiet_NaN());
  return dsl::bit_cast(
      dsl::select(is_nan(total), constant(builder, word, quiet), dsl::bit_cast(result, word)),
      dtype);
}

}  // namespace taichi_lite::ops
