#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "taichi_lite/runtime/reduction.h"
#include "testing.h"

namespace taichi_lite {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<Reduction> reductions_of(DType type) {
  using enum Reduction;
  if (is_float(type)) return {add, mul, min, max};
  return {add, mul, min, max, bit_and, bit_or, bit_xor};
}

bool is_nan(DType type, Bits bits) {
  return is_float(type) && std::isnan(decode_float(type, bits));
}

// Computes in f64 or in 64-bit integers, and rounds or wraps afterwards.
Bits reference(Reduction reduction, DType type, Bits left, Bits right) {
  const bool wants_less = reduction == Reduction::min;
  if (is_float(type)) {
    const double a = decode_float(type, left);
    const double b = decode_float(type, right);
    if (reduction == Reduction::add) return encode_float(type, a + b);
    if (reduction == Reduction::mul) return encode_float(type, a * b);
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? right : left;
    return (a < b || (a == b && std::signbit(a))) == wants_less ? left : right;
  }
  const bool less = is_signed_integer(type)
                        ? decode_integer(type, left) < decode_integer(type, right)
                        : left < right;
  switch (reduction) {
    case Reduction::add: return (left + right) & bit_mask(type);
    case Reduction::mul: return (left * right) & bit_mask(type);
    case Reduction::bit_and: return left & right;
    case Reduction::bit_or: return left | right;
    case Reduction::bit_xor: return left ^ right;
    default: return less == wants_less ? left : right;
  }
}

std::vector<Bits> samples(DType type) {
  std::vector<Bits> values = {0, 1, sign_bit(type), bit_mask(type), bit_mask(type) >> 1};
  if (is_float(type)) {
    for (const double value : {1.0, -1.0, 0.5, 65504.0, 6e-5, infinity, -infinity, nan, -nan}) {
      values.push_back(encode_float(type, value));
    }
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  while (values.size() < 101) values.push_back(random() & bit_mask(type));
  return values;
}

std::vector<std::byte> packed(DType type, const std::vector<Bits>& values) {
  const auto size = static_cast<std::size_t>(byte_size(type));
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t at = 0; at < values.size(); ++at) {
    std::memcpy(&bytes[at * size], &values[at], size);
  }
  return bytes;
}

}  // namespace

TEST_CASE("every reduction agrees with wider arithmetic") {
  for (const DType type : all_dtypes) {
    const std::vector<Bits> values = samples(type);
    for (const Reduction reduction : reductions_of(type)) {
      int wrong = 0;
      for (const Bits left : values) {
        for (const Bits right : values) {
          const Bits got = combine(reduction, type, left, right);
          const Bits want = reference(reduction, type, left, right);
          wrong += (is_nan(type, want) ? is_nan(type, got) : got == want) ? 0 : 1;
        }
      }
      INFO(name(reduction) << " on " << name(type));
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("an identity changes no number") {
  for (const DType type : all_dtypes) {
    for (const Reduction reduction : reductions_of(type)) {
      int wrong = 0;
      for (const Bits value : samples(type)) {
        if (is_nan(type, value)) continue;
        wrong += reference(reduction, type, identity(reduction, type), value) == value ? 0 : 1;
      }
      INFO(name(reduction) << " on " << name(type));
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("merging a span combines each element and keeps the bits under an identity") {
  const bool dense = GENERATE(false, true);
  for (const DType type : all_dtypes) {
    for (const Reduction reduction : reductions_of(type)) {
      const std::vector<Bits> before = samples(type);
      std::vector<Bits> source(before.rbegin(), before.rend());
      std::vector<Bits> want = before;
      for (std::size_t at = 0; at + 1 < before.size(); ++at) {
        if (at % 3 == 0 || is_nan(type, before[at])) source[at] = identity(reduction, type);
        if (source[at] == identity(reduction, type)) continue;
        want[at] = combine(reduction, type, before[at], source[at]);
      }
      std::vector<std::byte> target = packed(type, before);
      combine_into(reduction, type, target.data(), packed(type, source).data(),
                   std::ssize(before) - 1, dense);
      INFO(name(reduction) << " on " << name(type));
      CHECK((target == packed(type, want)));
    }
  }
}

}  // namespace taichi_lite
