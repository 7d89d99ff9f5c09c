// The scalar types that kernels compute with, and the shapes of small tensors of them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace taichi_lite {

// The numeric values are part of the kernel ABI.
enum class DType : std::uint8_t { u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

inline constexpr std::array all_dtypes = {
    DType::u1,  DType::i8,  DType::i16, DType::i32,  DType::i64, DType::u8, DType::u16,
    DType::u32, DType::u64, DType::f16, DType::bf16, DType::f32, DType::f64};

constexpr bool is_float(DType type) { return type >= DType::f16; }
constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
// u1 counts as an unsigned integer.
constexpr bool is_integer(DType type) { return !is_float(type); }
constexpr bool is_signed_integer(DType type) { return type >= DType::i8 && type <= DType::i64; }

constexpr int bit_width(DType type) {
  constexpr std::array widths = {1, 8, 16, 32, 64, 8, 16, 32, 64, 16, 16, 32, 64};
  return widths[static_cast<std::size_t>(type)];
}

// Size in memory. A u1 takes one byte that holds 0 or 1.
constexpr int byte_size(DType type) { return (bit_width(type) + 7) / 8; }

constexpr DType signed_integer(int bits) {
  if (bits <= 16) return bits <= 8 ? DType::i8 : DType::i16;
  return bits <= 32 ? DType::i32 : DType::i64;
}

constexpr DType unsigned_integer(int bits) {
  if (bits <= 16) return bits <= 8 ? DType::u8 : DType::u16;
  return bits <= 32 ? DType::u32 : DType::u64;
}

std::string_view name(DType type);

// A scalar's bit pattern in the low bits of a word. The other bits are zero.
using Bits = std::uint64_t;

// All the bits that a value of this type occupies.
constexpr Bits bit_mask(DType type) { return ~Bits{0} >> (64 - bit_width(type)); }
constexpr Bits sign_bit(DType type) { return Bits{1} << (bit_width(type) - 1); }

// Rounds to the nearest value of a float type, ties to even.
Bits encode_float(DType type, double value);
double decode_float(DType type, Bits bits);
// Rounds in the same way, and once: an integer that went through a double would round twice.
Bits integer_to_float(DType from, Bits bits, DType to);

// Wraps to the width of an integer type.
constexpr Bits encode_integer(DType type, std::int64_t value) {
  return static_cast<Bits>(value) & bit_mask(type);
}

// Extends by the type's sign. A u64 of 2^63 or more comes back negative.
constexpr std::int64_t decode_integer(DType type, Bits bits) {
  const bool negative = is_signed_integer(type) && (bits & sign_bit(type)) != 0;
  return static_cast<std::int64_t>(negative ? bits | ~bit_mask(type) : bits);
}

// The shape of a scalar (rank 0), a vector (rank 1) or a row-major matrix (rank 2).
struct Shape {
  int rank = 0;
  int rows = 1;
  int columns = 1;

  static constexpr Shape vector(int size) { return {1, size, 1}; }
  static constexpr Shape matrix(int rows, int columns) { return {2, rows, columns}; }
  [[nodiscard]] constexpr int count() const { return rows * columns; }
  bool operator==(const Shape&) const = default;
};

// "f32", "vector(3, f32)" or "matrix(2, 2, f32)".
std::string describe(DType type, Shape shape);

}  // namespace taichi_lite
