#include "instructions/float_rules.h"

#include <algorithm>
#include <cfenv>

#include "instructions/lanewise.h"

namespace simulator {

double from_half(std::uint16_t bits, bool brain) {
  if (brain) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double magnitude = fraction * 0x1p-24;
  if (exponent == 31) {
    magnitude = fraction == 0 ? INFINITY : NAN;
  } else if (exponent > 0) {
    magnitude = (1024 + fraction) * 0x1p-25 * (1 << exponent);
  }
  return bits >> 15 ? -magnitude : magnitude;
}

std::uint16_t to_half(double value, bool brain, Rounding rounding) {
  if (std::isnan(value)) return 0x7fff;
  const int fraction_bits = brain ? 7 : 10;
  const int lowest_exponent = brain ? -126 : -14;
  const int infinity = brain ? 0x7f80 : 0x7c00;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | infinity;

  const int exponent = std::max(std::ilogb(value), lowest_exponent);
  const double units = std::ldexp(std::abs(value), fraction_bits - exponent);
  const bool nearest = rounding == Rounding::nearest;
  const bool away = rounding == (sign ? Rounding::down : Rounding::up);
  const double whole = nearest ? std::nearbyint(units)
                       : away  ? std::ceil(units)
                               : std::floor(units);
  // The leading bit, or a carry out of the fraction, adds to the exponent.
  const int bits = ((exponent - lowest_exponent) << fraction_bits) + static_cast<int>(whole);
  return sign | std::min(bits, nearest || away ? infinity : infinity - 1);
}

std::uint16_t flushed_half(std::uint16_t bits) {
  return (bits & 0x7c00) == 0 ? bits & 0x8000 : bits;
}

double sum_to_odd(double a, double b) {
  const double sum = a + b;
  const double from_b = sum - a;
  const double error = (a - (sum - from_b)) + (b - from_b);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<std::uint64_t>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

std::optional<Rounding> accept_rounding(Decoder& decoder) {
  const int choice = decoder.accept_one({"rn", "rz", "rm", "rp"});
  if (choice < 0) return std::nullopt;
  return static_cast<Rounding>(choice);
}

void set_rounding(Instruction& instruction, Rounding rounding) {
  if (rounding == Rounding::nearest) return;
  constexpr std::array modes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  instruction.immediate = modes[static_cast<int>(rounding)];
  instruction.inner = instruction.execute;
  // The compiler cannot move arithmetic out of an indirect call.
  instruction.execute = [](const Instruction& self, Warp& warp, Mask lanes) {
    std::fesetround(static_cast<int>(self.immediate));
    self.inner(self, warp, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

Handler flush_handler() {
  return lanewise([](float a) { return flushed(a); });
}

Handler saturate_handler(Type type) {
  return for_float(type, []<class T>(T) { return lanewise([](T a) { return saturated(a); }); });
}

Handler half_to_float_handler(Type type) {
  if (type.kind == Type::Kind::bfloat) {
    return lanewise([](std::uint16_t a) { return std::uint32_t{a} << 16; });
  }
  return lanewise(
      [](std::uint16_t a) { return canonical(static_cast<float>(from_half(a, false))); });
}

}  // namespace simulator
