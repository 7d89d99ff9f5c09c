#include "taichi_lite/runtime/quant/host_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <type_traits>

// Formats are passed by value, so that no store can change them and loops keep them in registers.
// Arithmetic on floats takes a whole batch however many words it has, in 32 bits and with no shift
// that differs from word to word. The compiler then gives it SIMD lanes on any x86-64.
namespace taichi_lite::quant {
namespace {

using Row = std::array<std::uint32_t, batch_size>;

// A value for each word of a batch, at even steps.
template <typename Byte>
struct Strided {
  Byte* first;
  std::int64_t step;
  int count;

  // Calls `take` with the number of each word, and its value.
  template <typename Scalar>
  void read(const auto& take) const {
    const Strided from = *this;
#pragma GCC unroll 2
    for (std::int64_t k = 0; k < from.count; ++k) {
      Scalar value;
      std::memcpy(&value, from.first + (k * from.step), sizeof value);
      take(k, value);
    }
  }

  void write(const auto& value_of) const {
    const Strided to = *this;
#pragma GCC unroll 2
    for (std::int64_t k = 0; k < to.count; ++k) {
      const auto value = value_of(k);
      std::memcpy(to.first + (k * to.step), &value, sizeof value);
    }
  }
};
using Source = Strided<const std::byte>;
using Destination = Strided<std::byte>;

// Calls `visit` with a value of the unsigned type that is as wide.
void with_unsigned(DType type, const auto& visit) {
  switch (byte_size(type)) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

void with_real(DType type, const auto& visit) {
  if (type == DType::f64) return visit(double{});
  visit(float{});
}

float as_f32(std::uint32_t bits) { return std::bit_cast<float>(bits); }
std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
// SSE2 compares only signed lanes, and all of these are below 2^31.
std::int32_t magnitude_of(std::uint32_t bits) { return static_cast<std::int32_t>(bits << 1 >> 1); }
std::uint32_t low_32(int count) { return static_cast<std::uint32_t>(low_bits(count)); }

Row extract(const Batch& batch, int shift, int bits) {
  const std::uint32_t mask = low_32(bits);
  Row row;  // NOLINT(*-member-init): all of it is set below
  for (int k = 0; k < batch_size; ++k)
    row[k] = static_cast<std::uint32_t>(batch.words[k] >> shift) & mask;
  return row;
}

void insert(Batch& batch, int shift, int bits, const Row& row) {
  const Bits kept = ~(low_bits(bits) << shift);
  for (int k = 0; k < batch_size; ++k)
    batch.words[k] = (batch.words[k] & kept) | (Bits{row[k]} << shift);
}

// Gives the bits of f32s.
Row decode_floats(Member member, const Batch& batch) {
  const int width = member.format.magnitude_bits();
  const auto offset = static_cast<std::uint32_t>(member.format.exponent_offset());
  const std::uint32_t fraction_mask = low_32(width);
  const Row digits = extract(batch, member.shift, member.format.bits);
  Row row = extract(batch, member.exponent_shift, member.format.exponent_bits);
  for (int k = 0; k < batch_size; ++k)
    row[k] =
        (digits[k] >> width << 31) | ((row[k] == 0 ? 0 : row[k] + offset) << f32_fraction_bits);
  if (member.shares_exponent) {
    const float step = 1 / static_cast<float>(1 << (width - 1));
    for (int k = 0; k < batch_size; ++k) {
      const auto fraction = static_cast<std::int32_t>(digits[k] & fraction_mask);
      row[k] = bits_of(static_cast<float>(fraction) * step * as_f32(row[k]));
    }
  } else {
    for (int k = 0; k < batch_size; ++k)
      row[k] |= (digits[k] & fraction_mask) << (f32_fraction_bits - width);
  }
  return row;
}

// Takes the bits of f32s, as does the next. The digits follow the exponent.
void assign_floats(Member member, Batch& batch, const Row& numbers) {
  const Format format = member.format;
  const int width = format.magnitude_bits();
  const int dropped = f32_fraction_bits - width;
  const std::int32_t offset = format.exponent_offset();
  const std::int32_t half = (1 << dropped) >> 1;
  const std::int32_t largest = magnitude_of(format.largest_float()) - half;
  const std::uint32_t fraction_mask = low_32(width);
  const std::uint32_t sign_mask = format.is_signed ? 1 : 0;
  Row row;  // NOLINT(*-member-init): all of it is set below
  for (int k = 0; k < batch_size; ++k) {
    const std::int32_t rounded = std::min(magnitude_of(numbers[k]), largest) + half;
    const std::int32_t exponent = (rounded >> f32_fraction_bits) - offset;
    const std::uint32_t digits = (static_cast<std::uint32_t>(rounded >> dropped) & fraction_mask) |
                                 (((numbers[k] >> 31) & sign_mask) << width);
    const std::uint32_t both =
        (digits << format.exponent_bits) | static_cast<std::uint32_t>(exponent);
    row[k] = exponent > 0 ? both : 0;
  }
  insert(batch, member.exponent_shift, format.exponent_bits + format.bits, row);
}

// Members that share an exponent, each with a row of numbers.
void assign_group(std::span<const Member> group, Batch& batch, const Row* numbers) {
  const Member first = group.front();
  const std::int32_t largest =
      magnitude_of(std::min(first.format.largest_float(), largest_finite_f32));
  const std::int32_t offset = first.format.exponent_offset();
  std::array<std::int32_t, batch_size> top;  // NOLINT(*-member-init): it is filled at once
  top.fill(offset);
  for (const Row& row : std::span(numbers, group.size())) {
    for (int k = 0; k < batch_size; ++k)
      top[k] = std::max(+top[k], std::min(magnitude_of(row[k]), largest) >> f32_fraction_bits);
  }
  Row row;  // NOLINT(*-member-init): all of it is set below
  for (int k = 0; k < batch_size; ++k) row[k] = static_cast<std::uint32_t>(top[k] - offset);
  insert(batch, first.exponent_shift, first.format.exponent_bits, row);
  for (const Member member : group) {  // NOLINT(performance-for-range-copy)
    const Row& own = *numbers++;
    const int width = member.format.magnitude_bits();
    const std::int32_t most = (1 << width) - 1;
    const std::uint32_t sign_mask = member.format.is_signed ? 1 : 0;
    const auto unit = static_cast<float>(1 << (width - 1));
    for (int k = 0; k < batch_size; ++k) {
      const std::int32_t magnitude = std::min(magnitude_of(own[k]), largest);
      const std::int32_t normal = (magnitude >> f32_fraction_bits) == 0 ? 0 : magnitude;
      // Both factors are powers of two. The first brings the group's largest to between 2 and 4.
      const std::int32_t power = (255 - std::max(+top[k], 1)) << f32_fraction_bits;
      const float halves = std::bit_cast<float>(normal) * std::bit_cast<float>(power) * unit;
      const std::int32_t digits = std::min((static_cast<std::int32_t>(halves) + 1) >> 1, most);
      row[k] = static_cast<std::uint32_t>(digits) | (((own[k] >> 31) & sign_mask) << width);
    }
    for (int k = 0; k < batch_size; ++k) row[k] = top[k] > offset ? row[k] : 0;
    insert(batch, member.shift, member.format.bits, row);
  }
}

void decode_digits(Member member, const Batch& batch, Destination numbers) {
  const Format format = member.format;
  const Bits mask = low_bits(format.bits);
  const Bits sign = format.is_signed ? Bits{1} << (format.bits - 1) : 0;
  const auto integer = [=, words = batch.words.data()](std::int64_t k) {
    return (((words[k] >> member.shift) & mask) ^ sign) - sign;
  };
  if (format.kind == Kind::integer) {
    return with_unsigned(format.compute, [&]<typename Scalar>(Scalar) {
      numbers.write([=](std::int64_t k) { return static_cast<Scalar>(integer(k)); });
    });
  }
  with_real(format.compute, [&]<typename Real>(Real) {
    const auto scale = static_cast<Real>(format.scale);
    if (format.step_type() == DType::u64)
      return numbers.write([=](std::int64_t k) { return static_cast<Real>(integer(k)) * scale; });
    numbers.write([=](std::int64_t k) {
      return static_cast<Real>(static_cast<std::int64_t>(integer(k))) * scale;
    });
  });
}

template <typename Real>
Bits to_steps(Real scaled) {
  const Real rounded = scaled + std::copysign(Real{0.5}, scaled);
  if (std::abs(rounded) < Real{0x1p63}) [[likely]]
    return static_cast<Bits>(static_cast<std::int64_t>(rounded));
  return rounded > 0 && rounded < Real{0x1p64} ? static_cast<Bits>(rounded) : 0;
}

Row read_floats(DType compute, Source numbers) {
  Row row;  // NOLINT(*-member-init): all of it is set below
  std::fill(row.begin() + numbers.count, row.end(), 0);
  with_real(compute, [&]<typename Real>(Real) {
    numbers.read<Real>(
        [&](std::int64_t k, Real number) { row[k] = bits_of(static_cast<float>(number)); });
  });
  return row;
}

// As `to_steps`, from the bits of f32s. A number that no i32 holds gives the lowest, as on x86.
Row to_narrow_steps(Format format, Row row) {
  const auto inverse = static_cast<float>(1 / format.scale);
  const std::uint32_t mask = low_32(format.bits);
  for (std::uint32_t& each : row) {
    const float scaled = as_f32(each) * inverse;
    const std::uint32_t rounded = bits_of(scaled + std::copysign(0.5F, scaled));
    const std::uint32_t fits = magnitude_of(rounded) < magnitude_of(bits_of(0x1p31F)) ? ~0U : 0;
    const float held = as_f32((rounded & fits) | (bits_of(-0x1p31F) & ~fits));
    each = static_cast<std::uint32_t>(static_cast<std::int32_t>(held)) & mask;
  }
  return row;
}

void assign_digits(Member member, Batch& batch, Source numbers) {
  const Format format = member.format;
  if (format.compute == DType::f32 && format.step_type() == DType::i32) {
    return insert(batch, member.shift, format.bits,
                  to_narrow_steps(format, read_floats(format.compute, numbers)));
  }
  const auto put = [&batch, shift = member.shift, mask = member.mask()](std::int64_t k, Bits bits) {
    batch.words[k] ^= (batch.words[k] ^ (bits << shift)) & mask;
  };
  if (format.kind == Kind::integer) {
    const Bits sign = is_signed_integer(format.compute) ? sign_bit(format.compute) : 0;
    return with_unsigned(format.compute, [&]<typename Scalar>(Scalar) {
      numbers.read<Scalar>([=](std::int64_t k, Bits number) { put(k, (number ^ sign) - sign); });
    });
  }
  with_real(format.compute, [&]<typename Real>(Real) {
    const auto inverse = static_cast<Real>(1 / format.scale);
    numbers.read<Real>([=](std::int64_t k, Real number) { put(k, to_steps(number * inverse)); });
  });
}

}  // namespace

void Batch::load(const std::byte* first, std::int64_t step, DType word) {
  with_unsigned(word, [&]<typename Scalar>(Scalar) {
    Source{first, step, count}.read<Scalar>([&](std::int64_t k, Scalar bits) { words[k] = bits; });
  });
}

void Batch::store(std::byte* first, std::int64_t step, DType word) const {
  with_unsigned(word, [&]<typename Scalar>(Scalar) {
    Destination{first, step, count}.write(
        [this](std::int64_t k) { return static_cast<Scalar>(words[k]); });
  });
}

void decode(const Word& layout, Bits chosen, const Batch& batch, std::byte* numbers,
            const NumberOffsets& offsets) {
  for (; chosen != 0; chosen &= chosen - 1) {
    const int position = std::countr_zero(chosen);
    const Member member = layout.at(position);
    const Destination to{numbers + offsets.first[position], offsets.step, batch.count};
    if (member.format.kind != Kind::floating) {
      decode_digits(member, batch, to);
      continue;
    }
    const Row row = decode_floats(member, batch);
    with_real(member.format.compute, [&]<typename Real>(Real) {
      to.write([&](std::int64_t k) { return static_cast<Real>(as_f32(row[k])); });
    });
  }
}

void assign(const Word& layout, Bits chosen, Batch& batch, const std::byte* numbers,
            const NumberOffsets& offsets) {
  const auto source = [&](int position) {
    return Source{numbers + offsets.first[position], offsets.step, batch.count};
  };
  std::array<Row, most_members> rows;  // NOLINT(*-member-init): each is set before it is read
  const int size = layout.size();
  for (int first = 0, end = 1; first < size; first = end++) {
    const Member member = layout.at(first);
    while (member.shares_exponent && end < size && layout.at(end).shares_exponent_with(member))
      ++end;
    if (((chosen >> first) & low_bits(end - first)) == 0) continue;
    if (member.format.kind != Kind::floating) {
      assign_digits(member, batch, source(first));
      continue;
    }
    for (int position = first; position < end; ++position) {
      const Member each = layout.at(position);
      rows[position] = ((chosen >> position) & 1) != 0
                           ? read_floats(each.format.compute, source(position))
                           : decode_floats(each, batch);
    }
    if (member.shares_exponent) {
      assign_group({layout.members.data() + first, layout.members.data() + end}, batch,
                   &rows[first]);
    } else {
      assign_floats(member, batch, rows[first]);
    }
  }
}

}  // namespace taichi_lite::quant
