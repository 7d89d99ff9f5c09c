// The results of the .approx instructions, as wrong as the PTX manual allows. The seed and the
// operands decide each error, and most are at one end of the allowed range.
//
// Zeros, infinities and NaNs are exact, as the manual's tables say. So are a reciprocal, a root and
// a power of two whose exact result is a power of two, as on hardware.
#pragma once

#include <cstdint>

namespace simulator::approximate {

float reciprocal(float a, std::uint64_t seed);
float root(float a, std::uint64_t seed);
float reciprocal_root(float a, std::uint64_t seed);
float exp2(float a, std::uint64_t seed);
float log2(float a, std::uint64_t seed);
float sin(float a, std::uint64_t seed);
float cos(float a, std::uint64_t seed);
float tanh(float a, std::uint64_t seed);
float quotient(float a, float b, std::uint64_t seed);          // div.full
float limited_quotient(float a, float b, std::uint64_t seed);  // div.approx

// The manual states no bound for f64. These are off by up to one unit of the last place that they
// fill: the .ftz forms read and write only the upper 32 bits.
double upper_reciprocal(double a, std::uint64_t seed);
double upper_reciprocal_root(double a, std::uint64_t seed);
double emulated_reciprocal_root(double a, std::uint64_t seed);

}  // namespace simulator::approximate
