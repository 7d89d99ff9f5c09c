// Converts between numbers and the bits of a word, on the host. Kernels get the same bits from
// passes/quant/codec.h. A number is the Bits of its format's compute type.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::quant {
namespace detail {

inline float as_f32(Bits number, DType type) {
  return type == DType::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(number))
                            : static_cast<float>(std::bit_cast<double>(number));
}

inline Bits number_of(float value, DType type) {
  return type == DType::f32 ? std::bit_cast<std::uint32_t>(value)
                            : std::bit_cast<Bits>(static_cast<double>(value));
}

template <typename Real>
Real from_steps(Bits steps, const Format& format) {
  const Real count = format.step_type() == DType::u64
                         ? static_cast<Real>(steps)
                         : static_cast<Real>(static_cast<std::int64_t>(steps));
  return count * static_cast<Real>(format.scale);
}

template <typename Real>
Bits to_steps(Real value, const Format& format) {
  const Real scaled = value * static_cast<Real>(1 / format.scale);
  const Real rounded = scaled + std::copysign(Real{0.5}, scaled);
  if (std::abs(rounded) < Real{0x1p63})
    return static_cast<Bits>(static_cast<std::int64_t>(rounded));
  return rounded > 0 && rounded < Real{0x1p64} ? static_cast<Bits>(rounded) : 0;
}

inline float decode_float(const Member& member, Bits word) {
  const Format& format = member.format;
  const int width = format.magnitude_bits();
  const Bits digits = (word >> member.shift) & low_bits(format.bits);
  const auto sign = static_cast<std::uint32_t>(digits >> width) << 31;
  const auto fraction = static_cast<std::uint32_t>(digits & low_bits(width));
  auto exponent =
      static_cast<std::uint32_t>((word >> member.exponent_shift) & low_bits(format.exponent_bits));
  if (exponent != 0) exponent += static_cast<std::uint32_t>(format.exponent_offset());
  const std::uint32_t power = sign | (exponent << f32_fraction_bits);
  if (!member.shares_exponent)
    return std::bit_cast<float>(power | (fraction << (f32_fraction_bits - width)));
  return static_cast<float>(fraction) / static_cast<float>(1 << (width - 1)) *
         std::bit_cast<float>(power);
}

inline Bits sign_digit(const Format& format, std::uint32_t bits) {
  return format.is_signed ? Bits{bits >> 31} << format.magnitude_bits() : 0;
}

inline Bits encode_float(const Member& member, float value) {
  const Format& format = member.format;
  const int dropped = f32_fraction_bits - format.magnitude_bits();
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded =
      std::min((bits & 0x7fffffff) + ((1U << dropped) >> 1), format.largest_float());
  const int exponent = static_cast<int>(rounded >> f32_fraction_bits) - format.exponent_offset();
  if (exponent <= 0) return 0;
  const Bits digits =
      ((rounded >> dropped) & low_bits(format.magnitude_bits())) | sign_digit(format, bits);
  return (digits << member.shift) | (static_cast<Bits>(exponent) << member.exponent_shift);
}

// Neighbouring members that share an exponent, each with the bits of an f32.
inline Bits encode_group(std::span<const Member> group, std::span<const std::uint32_t> values) {
  const Format& shared = group.front().format;
  const std::uint32_t largest = std::min(shared.largest_float(), largest_finite_f32);
  const auto magnitude = [&](std::size_t k) { return std::min(values[k] & 0x7fffffff, largest); };
  std::uint32_t top = 0;
  for (std::size_t k = 0; k < group.size(); ++k)
    top = std::max(top, magnitude(k) >> f32_fraction_bits);
  const int exponent = static_cast<int>(top) - shared.exponent_offset();
  if (exponent <= 0) return 0;
  Bits word = static_cast<Bits>(exponent) << group.front().exponent_shift;
  for (std::size_t k = 0; k < group.size(); ++k) {
    const int width = group[k].format.magnitude_bits();
    const std::uint32_t own = magnitude(k) >> f32_fraction_bits;
    const std::uint32_t whole = own == 0 ? 0 : (magnitude(k) & 0x7fffff) | 0x800000;
    const std::uint32_t aligned = whole >> std::min(top - own, 31U);
    const int dropped = f32_fraction_bits + 1 - width;
    const Bits digits =
        std::min<Bits>((aligned + (1U << (dropped - 1))) >> dropped, low_bits(width));
    word |= (digits | sign_digit(group[k].format, values[k])) << group[k].shift;
  }
  return word;
}

}  // namespace detail

inline Bits decode(const Member& member, Bits word) {
  const Format& format = member.format;
  if (format.kind == Kind::floating)
    return detail::number_of(detail::decode_float(member, word), format.compute);
  const Bits sign = format.is_signed ? Bits{1} << (format.bits - 1) : 0;
  const Bits extended = (((word >> member.shift) & low_bits(format.bits)) ^ sign) - sign;
  if (format.kind == Kind::integer) return extended & bit_mask(format.compute);
  if (format.compute == DType::f64)
    return std::bit_cast<Bits>(detail::from_steps<double>(extended, format));
  return std::bit_cast<std::uint32_t>(detail::from_steps<float>(extended, format));
}

// The member's bits in their place, for one that shares no exponent.
inline Bits encode(const Member& member, Bits number) {
  const Format& format = member.format;
  if (format.kind == Kind::floating)
    return detail::encode_float(member, detail::as_f32(number, format.compute));
  if (format.kind == Kind::integer) {
    number = static_cast<Bits>(decode_integer(format.compute, number));
  } else if (format.compute == DType::f64) {
    number = detail::to_steps(std::bit_cast<double>(number), format);
  } else {
    number = detail::to_steps(detail::as_f32(number, DType::f32), format);
  }
  return (number & low_bits(format.bits)) << member.shift;
}

// Stores `numbers[k]` in each member k whose bit is set in `chosen`. The members that share an
// exponent with one of those are rounded to the new exponent.
inline Bits assign(std::span<const Member> members, Bits word, Bits chosen, const Bits* numbers) {
  for (std::size_t first = 0, end = 0; first < members.size(); first = end) {
    Bits mask = members[first].mask();
    for (end = first + 1; end < members.size() && members[end].shares_exponent_with(members[first]);
         ++end) {
      mask |= members[end].mask();
    }
    if (((chosen >> first) & low_bits(static_cast<int>(end - first))) == 0) continue;
    if (!members[first].shares_exponent) {
      word = (word & ~mask) | encode(members[first], numbers[first]);
      continue;
    }
    std::array<std::uint32_t, 64> values;  // NOLINT(*-member-init): each is set before it is read
    for (std::size_t k = first; k < end; ++k) {
      values[k - first] = std::bit_cast<std::uint32_t>(
          ((chosen >> k) & 1) != 0 ? detail::as_f32(numbers[k], members[k].format.compute)
                                   : detail::decode_float(members[k], word));
    }
    word = (word & ~mask) | detail::encode_group(members.subspan(first, end - first), values);
  }
  return word;
}

}  // namespace taichi_lite::quant
