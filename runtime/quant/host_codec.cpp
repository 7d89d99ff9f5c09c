#include "taichi_lite/runtime/quant/host_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

// Formats are passed by value, so that no store can change them and loops keep them in registers.
namespace taichi_lite::quant {
namespace {

float as_f32(Bits number) { return std::bit_cast<float>(static_cast<std::uint32_t>(number)); }
Bits bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

template <typename Real>
Real from_steps(Bits steps, bool is_signed, Real scale) {
  const bool is_huge = !is_signed && (steps >> 63) != 0;
  return scale *
         (is_huge ? static_cast<Real>(steps) : static_cast<Real>(static_cast<std::int64_t>(steps)));
}

template <typename Real>
Bits to_steps(Real scaled) {
  const Real rounded = scaled + std::copysign(Real{0.5}, scaled);
  if (std::abs(rounded) < Real{0x1p63})
    return static_cast<Bits>(static_cast<std::int64_t>(rounded));
  return rounded > 0 && rounded < Real{0x1p64} ? static_cast<Bits>(rounded) : 0;
}

// Gives the bits of f32s.
void decode_floats(Member member, std::span<const Bits> words, Bits* numbers) {
  const Format format = member.format;
  const int width = format.magnitude_bits();
  const auto offset = static_cast<Bits>(format.exponent_offset());
  const float step = 1 / static_cast<float>(1 << (width - 1));
  const Bits digit_mask = low_bits(format.bits);
  const Bits fraction_mask = low_bits(width);
  const Bits exponent_mask = low_bits(format.exponent_bits);
  for (const Bits word : words) {
    const Bits digits = (word >> member.shift) & digit_mask;
    const Bits stored = (word >> member.exponent_shift) & exponent_mask;
    const Bits exponent = stored == 0 ? 0 : stored + offset;
    const Bits power = ((digits >> width) << 31) | (exponent << f32_fraction_bits);
    const auto fraction = static_cast<int>(digits & fraction_mask);
    *numbers++ = member.shares_exponent
                     ? bits_of(static_cast<float>(fraction) * step * as_f32(power))
                     : power | (static_cast<Bits>(fraction) << (f32_fraction_bits - width));
  }
}

Bits sign_digit(Format format, Bits number) {
  return (format.is_signed ? number >> 31 : 0) << format.magnitude_bits();
}

// Takes the bits of f32s, as does the next.
void assign_floats(Member member, std::span<Bits> words, const Bits* numbers) {
  const Format format = member.format;
  const int dropped = f32_fraction_bits - format.magnitude_bits();
  const auto offset = static_cast<Bits>(format.exponent_offset());
  const Bits kept = ~member.mask();
  const Bits largest = format.largest_float();
  const Bits fraction_mask = low_bits(format.magnitude_bits());
  for (Bits& word : words) {
    const Bits number = *numbers++;
    const Bits rounded = std::min((number & 0x7fffffff) + ((Bits{1} << dropped) >> 1), largest);
    const Bits exponent = rounded >> f32_fraction_bits;
    const Bits digits = ((rounded >> dropped) & fraction_mask) | sign_digit(format, number);
    const Bits both = (digits << member.shift) | ((exponent - offset) << member.exponent_shift);
    word = (word & kept) | (exponent > offset ? both : 0);
  }
}

// Members that share an exponent, each with a row of numbers.
void assign_group(std::span<const Member> group, std::span<Bits> words, const Bits* numbers) {
  const Member first = group.front();
  const Bits largest = std::min(first.format.largest_float(), largest_finite_f32);
  const auto offset = static_cast<Bits>(first.format.exponent_offset());
  Bits kept = ~Bits{0};
  for (const Member& member : group) kept &= ~member.mask();
  for (std::size_t k = 0; k < words.size(); ++k) {
    Bits top = 0;
    for (std::size_t row = 0; row < group.size(); ++row)
      top = std::max(top, numbers[(row * words.size()) + k] & 0x7fffffff);
    top = std::max(std::min(top, largest) >> f32_fraction_bits, offset);
    words[k] = (words[k] & kept) | ((top - offset) << first.exponent_shift);
  }
  const Bits exponent_mask = low_bits(first.format.exponent_bits);
  for (const Member member : group) {  // NOLINT(performance-for-range-copy)
    const int dropped = f32_fraction_bits + 1 - member.format.magnitude_bits();
    const Bits most = low_bits(member.format.magnitude_bits());
    for (Bits& word : words) {
      const Bits number = *numbers++;
      const Bits stored = (word >> first.exponent_shift) & exponent_mask;
      const Bits magnitude = std::min(number & 0x7fffffff, largest);
      const Bits own = magnitude >> f32_fraction_bits;
      const Bits whole = own == 0 ? 0 : (magnitude & 0x7fffff) | 0x800000;
      const Bits aligned = whole >> std::min<Bits>(stored + offset - own, 31);
      const Bits digits = std::min((aligned + (Bits{1} << (dropped - 1))) >> dropped, most);
      if (stored != 0) word |= (digits | sign_digit(member.format, number)) << member.shift;
    }
  }
}

void assign_digits(Member member, std::span<Bits> words, std::span<Bits> numbers) {
  const Format format = member.format;
  const double inverse = 1 / format.scale;
  if (format.kind == Kind::fixed && format.compute == DType::f64) {
    for (Bits& each : numbers) each = to_steps(std::bit_cast<double>(each) * inverse);
  } else if (format.kind == Kind::fixed) {
    for (Bits& each : numbers) each = to_steps(as_f32(each) * static_cast<float>(inverse));
  } else if (format.bits > bit_width(format.compute)) {
    for (Bits& each : numbers) each = static_cast<Bits>(decode_integer(format.compute, each));
  }
  const Bits mask = member.mask();
  for (std::size_t k = 0; k < words.size(); ++k)
    words[k] = (words[k] & ~mask) | ((numbers[k] << member.shift) & mask);
}

}  // namespace

void decode(Member member, std::span<const Bits> words, Bits* numbers) {
  const Format format = member.format;
  const std::span row(numbers, words.size());
  if (format.kind == Kind::floating) {
    decode_floats(member, words, numbers);
    if (format.compute == DType::f32) return;
    for (Bits& each : row) each = std::bit_cast<Bits>(static_cast<double>(as_f32(each)));
    return;
  }
  const Bits mask = low_bits(format.bits);
  const Bits sign = format.is_signed ? Bits{1} << (format.bits - 1) : 0;
  const Bits held = format.kind == Kind::integer ? bit_mask(format.compute) : ~Bits{0};
  for (const Bits word : words)
    *numbers++ = ((((word >> member.shift) & mask) ^ sign) - sign) & held;
  if (format.compute == DType::f64) {
    for (Bits& each : row)
      each = std::bit_cast<Bits>(from_steps(each, format.is_signed, format.scale));
  } else if (format.compute == DType::f32) {
    for (Bits& each : row)
      each = bits_of(from_steps(each, format.is_signed, static_cast<float>(format.scale)));
  }
}

void assign(const Word& layout, std::span<Bits> words, Bits chosen, Bits* numbers) {
  const auto row = [&](int position) {
    return std::span(numbers + (position * std::ssize(words)), words.size());
  };
  const int size = layout.size();
  for (int first = 0, end = 1; first < size; first = end++) {
    const Member member = layout.at(first);
    while (member.shares_exponent && end < size && layout.at(end).shares_exponent_with(member))
      ++end;
    if (((chosen >> first) & low_bits(end - first)) == 0) continue;
    if (member.format.kind != Kind::floating) {
      assign_digits(member, words, row(first));
      continue;
    }
    for (int position = first; position < end; ++position) {
      if (((chosen >> position) & 1) == 0) {
        decode_floats(layout.at(position), words, row(position).data());
      } else if (layout.at(position).format.compute == DType::f64) {
        for (Bits& each : row(position))
          each = bits_of(static_cast<float>(std::bit_cast<double>(each)));
      }
    }
    if (member.shares_exponent) {
      assign_group({layout.members.data() + first, layout.members.data() + end}, words,
                   row(first).data());
    } else {
      assign_floats(member, words, row(first).data());
    }
  }
}

}  // namespace taichi_lite::quant
