#include "taichi_lite/runtime/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite {
namespace {

struct HalfFormat {
  int fraction_bits;
  int bias;
  [[nodiscard]] Bits infinity() const { return static_cast<Bits>((2 * bias) + 1) << fraction_bits; }
};

HalfFormat half_format(DType type) {
  return type == DType::f16 ? HalfFormat{10, 15} : HalfFormat{7, 127};
}

// Holds every 64-bit integer exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

template <typename Real>
Bits encode_half(HalfFormat format, Real value) {
  const Bits sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.infinity() | (Bits{1} << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | format.infinity();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const Real units = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  // The leading one, or a carry out of the fraction, adds itself to the exponent field.
  const Bits magnitude = (static_cast<Bits>(exponent + format.bias - 1) << format.fraction_bits) +
                         static_cast<Bits>(units);
  return sign | std::min(magnitude, format.infinity());
}

double decode_half(HalfFormat format, Bits bits) {
  const Bits magnitude = bits & 0x7fff;
  const Bits one = Bits{1} << format.fraction_bits;
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.infinity()) {
    value = std::numeric_limits<double>::infinity();
  } else if (magnitude < format.infinity()) {
    const Bits units = (magnitude & (one - 1)) | (field == 0 ? 0 : one);
    value = std::ldexp(static_cast<double>(units),
                       std::max(field, 1) - format.bias - format.fraction_bits);
  }
  return (bits & 0x8000) != 0 ? -value : value;
}

template <typename Real>
Bits encode(DType type, Real value) {
  if (type == DType::f64) return std::bit_cast<Bits>(static_cast<double>(value));
  if (type == DType::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return encode_half(half_format(type), value);
}

}  // namespace

std::string_view name(DType type) {
  constexpr std::array<std::string_view, all_dtypes.size()> names = {
      "u1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"};
  return names[static_cast<std::size_t>(type)];
}

Bits encode_float(DType type, double value) { return encode(type, value); }

double decode_float(DType type, Bits bits) {
  if (type == DType::f64) return std::bit_cast<double>(bits);
  if (type == DType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return decode_half(half_format(type), bits);
}

Bits integer_to_float(DType from, Bits bits, DType to) {
  return encode(to, is_signed_integer(from) ? static_cast<Exact>(decode_integer(from, bits))
                                            : static_cast<Exact>(bits));
}

std::string describe(DType type, Shape shape) {
  if (shape.rank == 0) return std::string(name(type));
  if (shape.rank == 1) return concatenate("vector(", shape.rows, ", ", name(type), ")");
  return concatenate("matrix(", shape.rows, ", ", shape.columns, ", ", name(type), ")");
}

}  // namespace taichi_lite
