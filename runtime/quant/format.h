// Quantised numbers, and how several of them share one word.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "taichi_lite/runtime/dtype.h"

namespace taichi_lite::quant {

enum class Kind : std::uint8_t { integer, fixed, floating };

// How a number is stored. Code sees it as a value of the `compute` type.
struct Format {
  Kind kind = Kind::integer;
  int bits = 1;  // of the digits, with the sign
  bool is_signed = true;
  DType compute = DType::i32;
  double scale = 1;       // fixed: the value of one step
  int exponent_bits = 0;  // floating

  // Each throws an Error of kind `argument` for a format that cannot exist.
  static Format integer(int bits, bool is_signed = true, DType compute = DType::i32);
  static Format fixed(int bits, double scale, bool is_signed = true, DType compute = DType::f32);
  static Format floating(int exponent_bits, int bits, bool is_signed = true,
                         DType compute = DType::f32);
  void check() const;

  [[nodiscard]] int magnitude_bits() const { return bits - (is_signed ? 1 : 0); }
  // The type through which a fixed-point number is converted. It is signed wherever that holds all
  // the digits, so that a negative value gives the negative of its steps.
  [[nodiscard]] DType step_type() const {
    if (magnitude_bits() == 64) return DType::u64;
    return magnitude_bits() < 32 ? DType::i32 : DType::i64;
  }
  // What an f32's exponent is more than the stored one. A stored exponent of 0 means zero.
  [[nodiscard]] int exponent_offset() const { return 128 - (1 << (exponent_bits - 1)); }
  // The bits of the largest f32 whose exponent can be stored.
  [[nodiscard]] std::uint32_t largest_float() const {
    return (static_cast<std::uint32_t>(exponent_offset() + (1 << exponent_bits)) << 23) - 1;
  }
  bool operator==(const Format&) const = default;
};

inline constexpr int f32_fraction_bits = 23;
inline constexpr std::uint32_t largest_finite_f32 = 0x7f7fffff;

constexpr Bits low_bits(int count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

// One number in a word. Shifts count from the least significant bit.
struct Member {
  Format format;
  int shift = 0;           // of the digits
  int exponent_shift = 0;  // floating
  // Other members have the same exponent. The digits then hold their leading one, which a float
  // with an exponent of its own leaves out.
  bool shares_exponent = false;

  // The bits that hold it, with its exponent.
  [[nodiscard]] Bits mask() const {
    return (low_bits(format.bits) << shift) | (low_bits(format.exponent_bits) << exponent_shift);
  }
  [[nodiscard]] bool shares_exponent_with(const Member& other) const {
    return shares_exponent && other.shares_exponent && exponent_shift == other.exponent_shift;
  }
  bool operator==(const Member&) const = default;
};

// The contents of an unsigned integer in memory. Bits that no member has stay zero.
//
// Bitpacked fields are a member each. A quant array has one member, which repeats: its word holds
// a box of neighbouring elements in row-major order.
struct Word {
  DType dtype = DType::u32;
  std::vector<Member> members = {};
  std::vector<std::int64_t> per_word = {};  // a quant array: the box's extent on each axis

  // These three throw an Error of kind `argument` if the numbers do not fit.
  static Word empty(int bits);
  static Word array(int bits, const Format& format, std::vector<std::int64_t> per_word);
  // Adds members after those that it has, or changes nothing.
  void add(std::span<const Format> formats, bool shared_exponent);

  [[nodiscard]] bool is_array() const { return !per_word.empty(); }
  // How many numbers it holds, and the one at a position among those.
  [[nodiscard]] int size() const;
  [[nodiscard]] Member at(int position) const;
  // The bits that they occupy.
  [[nodiscard]] Bits mask() const;
  // The shape of a field in words of this kind, from the shape of those.
  [[nodiscard]] std::vector<std::int64_t> field_extents(std::vector<std::int64_t> words) const;
  // For a word that was read from a file: whether the functions above could have made it.
  [[nodiscard]] bool is_valid() const;

  bool operator==(const Word&) const = default;
};

// Where one scalar component of a field is in its words.
struct Packing {
  Word word;
  int member = 0;  // 0 in a quant array

  [[nodiscard]] const Format& format() const {
    return word.members[static_cast<std::size_t>(member)].format;
  }
  bool operator==(const Packing&) const = default;
};

}  // namespace taichi_lite::quant
