#include "instructions/approximations.h"

#include <algorithm>
#include <numbers>

#include "instructions/float_rules.h"
#include "machine/random.h"

namespace simulator::approximate {
namespace {

constexpr std::uint64_t lower_word = 0xffffffff;

// The part of the allowed error that these operands get, from -1 to 1.
double share(std::uint64_t seed, double operand) {
  Random random(Random(seed).next() ^ std::bit_cast<std::uint64_t>(operand));
  return std::clamp((static_cast<int>(random.below(2049)) - 1024) / 256.0, -1.0, 1.0);
}

double last_place(double value) {
  return std::ldexp(1.0, std::clamp(std::ilogb(value), -126, 127) - 23);
}

bool is_special(double value) { return value == 0 || !std::isfinite(value); }

bool is_power_of_two(double value) { return std::bit_cast<std::uint64_t>(value) << 12 == 0; }

// An f32 within `bound` of `centre`, or the nearest if there is none.
float displace(double centre, double bound, double share) {
  const auto nearest = static_cast<float>(centre);
  if (is_special(nearest)) return canonical(nearest);
  const auto far = static_cast<float>(centre + (share * bound));
  return std::abs(far - centre) <= bound ? far : std::nextafter(far, nearest);
}

// Keeps the sign, which only an error in a subnormal result could reach.
float within_places(double centre, double bound, double share) {
  const float result = displace(centre, bound, share);
  return std::signbit(result) == std::signbit(centre) || std::isnan(result) ? result
                                                                            : result * -0.0F;
}

float algebraic(float a, double exact, double bound, std::uint64_t seed) {
  return displace(exact, is_power_of_two(exact) ? 0 : bound, share(seed, a));
}

// Beyond 100 pi the manual promises nothing.
float periodic(float a, double exact, std::uint64_t seed) {
  const double half_turns = std::abs(a) / std::numbers::pi;
  const double bound = half_turns <= 2
                           ? std::exp2(-20.5)
                           : std::min(std::exp2(-14.7) * std::max(half_turns / 100, 1.0), 1.0);
  return displace(exact, a == 0 ? 0 : bound, share(seed, a));
}

double flushed_double(double value) {
  return std::abs(value) < std::numeric_limits<double>::min() ? std::copysign(0.0, value) : value;
}

double on_upper_word(double a, std::uint64_t seed, double (*function)(double)) {
  const auto upper = std::bit_cast<double>(std::bit_cast<std::uint64_t>(a) & ~lower_word);
  const double exact = flushed_double(function(flushed_double(upper)));
  if (std::isnan(a) || std::isnan(exact)) return std::bit_cast<double>(0x7fffffff00000000);
  if (is_special(exact) || is_power_of_two(exact)) return exact;
  const std::uint64_t toward_zero = std::bit_cast<std::uint64_t>(exact) & ~lower_word;
  return std::bit_cast<double>(toward_zero + (share(seed, upper) > 0 ? lower_word + 1 : 0));
}

}  // namespace

float reciprocal(float a, std::uint64_t seed) {
  return algebraic(a, 1.0 / a, last_place(1.0 / a), seed);
}

float root(float a, std::uint64_t seed) {
  const double exact = std::sqrt(double{a});
  return algebraic(a, exact, exact * 0x1p-23, seed);
}

float reciprocal_root(float a, std::uint64_t seed) {
  const double exact = 1 / std::sqrt(double{a});
  return algebraic(a, exact, exact * std::exp2(-22.9), seed);
}

// Its bound counts from the rounded result.
float exp2(float a, std::uint64_t seed) {
  const double exact = std::exp2(double{a});
  const double bound = a == std::floor(a) ? 0 : 2 * last_place(exact);
  return within_places(static_cast<float>(exact), bound, share(seed, a));
}

float log2(float a, std::uint64_t seed) {
  const double exact = std::log2(double{a});
  return displace(exact, std::max(std::abs(exact), 1.0) * 0x1p-22, share(seed, a));
}

float sin(float a, std::uint64_t seed) { return periodic(a, std::sin(double{a}), seed); }

float cos(float a, std::uint64_t seed) { return periodic(a, std::cos(double{a}), seed); }

float tanh(float a, std::uint64_t seed) {
  const double exact = std::tanh(double{a});
  return displace(exact, std::isnormal(a) ? std::abs(exact) * 0x1p-11 : 0, share(seed, a));
}

float quotient(float a, float b, std::uint64_t seed) {
  const double exact = double{a} / b;
  return within_places(exact, 2 * last_place(exact),
                       share(seed ^ std::bit_cast<std::uint32_t>(b), a));
}

// The reciprocal of a huge divisor is taken for zero.
float limited_quotient(float a, float b, std::uint64_t seed) {
  return std::abs(b) > 0x1p126F ? canonical(a * std::copysign(0.0F, b)) : quotient(a, b, seed);
}

double upper_reciprocal(double a, std::uint64_t seed) {
  return on_upper_word(a, seed, [](double x) { return 1 / x; });
}

double upper_reciprocal_root(double a, std::uint64_t seed) {
  return on_upper_word(a, seed, [](double x) { return 1 / std::sqrt(x); });
}

double emulated_reciprocal_root(double a, std::uint64_t seed) {
  const long double exact = 1 / std::sqrt(static_cast<long double>(a));
  const auto nearest = static_cast<double>(exact);
  if (is_special(nearest) || nearest == exact || share(seed, a) < 0) return nearest;
  return std::nextafter(nearest, nearest < exact ? INFINITY : 0.0);
}

}  // namespace simulator::approximate
