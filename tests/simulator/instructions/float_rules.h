// The rules that floating-point instructions share: NaNs, subnormals, rounding and 16-bit formats.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "instructions/decoder.h"

namespace simulator {

// In the order of .rn, .rz, .rm and .rp.
enum class Rounding : std::uint8_t { nearest, zero, down, up };

// Single-precision instructions return one NaN. Double-precision ones keep payloads, as x86 does.
inline float canonical(float value) {
  return std::isnan(value) ? std::bit_cast<float>(0x7fffffff) : value;
}
inline double canonical(double value) { return value; }

inline float flushed(float value) {
  return std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0F, value) : value;
}

// Clamps to [0, 1], and takes NaN to +0.
template <class T>
T saturated(T value) {
  return value > 1 ? 1 : value > 0 ? value : 0;
}

// A NaN loses to a number, and -0 is below +0.
template <class T>
T extreme(T a, T b, bool maximum) {
  if (std::isnan(a) || std::isnan(b)) return canonical(std::isnan(a) ? b : a);
  return (a == b ? std::signbit(a) : a < b) == maximum ? b : a;
}

// A 16-bit format is bf16 if `brain` is set, and otherwise f16.
double from_half(std::uint16_t bits, bool brain);
std::uint16_t to_half(double value, bool brain, Rounding rounding = Rounding::nearest);
std::uint16_t flushed_half(std::uint16_t bits);

// The sum rounded to odd, which can be rounded to a narrower format with no second error.
double sum_to_odd(double a, double b);

std::optional<Rounding> accept_rounding(Decoder& decoder);
// Makes the instruction's host arithmetic round this way.
void set_rounding(Instruction& instruction, Rounding rounding);
// The handler that flushes an f32's subnormals.
Handler flush_handler();
Handler saturate_handler(Type type);
// The handler that takes an f16 or a bf16 to an f32.
Handler half_to_float_handler(Type type);

}  // namespace simulator
