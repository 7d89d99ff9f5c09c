#include "taichi_lite/runtime/quant/format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::quant {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw Error(ErrorKind::argument, otherwise);
}

void require_room(std::int64_t needed, DType word) {
  if (needed <= bit_width(word)) return;
  throw Error(ErrorKind::argument, "these quantised numbers need " + std::to_string(needed) +
                                       " bits, but max_num_bits is " +
                                       std::to_string(bit_width(word)));
}

Format checked(const Format& format) {
  format.check();
  return format;
}

}  // namespace

Format Format::integer(int bits, bool is_signed, DType compute) {
  return checked({Kind::integer, bits, is_signed, compute});
}

Format Format::fixed(int bits, double scale, bool is_signed, DType compute) {
  return checked({Kind::fixed, bits, is_signed, compute, scale});
}

Format Format::floating(int exponent_bits, int bits, bool is_signed, DType compute) {
  return checked({Kind::floating, bits, is_signed, compute, 1, exponent_bits});
}

void Format::check() const {
  require(bits >= 1 && bits <= 64, "a quantised number has from 1 to 64 bits");
  if (kind == Kind::integer) {
    require(is_integer(compute) && compute != DType::u1,
            "a quantised integer computes in an integer type of at least 8 bits");
  } else {
    require(compute == DType::f32 || compute == DType::f64,
            "a quantised real number computes in f32 or f64");
  }
  if (kind == Kind::floating) {
    require(exponent_bits >= 1 && exponent_bits <= 8,
            "a quantised float has from 1 to 8 bits of exponent");
    require(magnitude_bits() >= 1 && magnitude_bits() <= f32_fraction_bits,
            "a quantised float has from 1 to 23 bits of fraction, apart from its sign");
  } else {
    require(exponent_bits == 0, "only a quantised float has an exponent");
  }
  require(scale > 0 && std::isnormal(scale) &&
              (compute != DType::f32 || (scale >= 0x1p-126 && scale <= 0x1p126)),
          "the scale of a fixed-point number must be positive, and normal in its compute type");
}

Word Word::empty(int bits) {
  require(bits == 8 || bits == 16 || bits == 32 || bits == 64,
          "max_num_bits must be 8, 16, 32 or 64");
  return {unsigned_integer(bits)};
}

Word Word::array(int bits, const Format& format, std::vector<std::int64_t> per_word) {
  Word word = empty(bits);
  require(format.kind != Kind::floating,
          "a quant array holds quantised integers or fixed-point numbers; put floats in "
          "bitpacked fields");
  word.add({&format, 1}, false);
  std::int64_t needed = format.bits;
  for (const std::int64_t extent : per_word) {
    require(extent >= 1 && extent <= 64, "a quant array has from 1 to 64 elements in a word");
    require_room(needed *= extent, word.dtype);
  }
  word.per_word = std::move(per_word);
  return word;
}

void Word::add(std::span<const Format> formats, bool shared_exponent) {
  std::vector<Member> all = members;
  int used = std::bit_width(mask());
  const int first = used;
  for (const Format& format : formats) {
    format.check();
    Member member{.format = format, .shares_exponent = shared_exponent};
    require(!shared_exponent || (format.kind == Kind::floating &&
                                 format.exponent_bits == formats.front().exponent_bits),
            "numbers that share an exponent must be quantised floats with the same `exp`");
    if (format.kind == Kind::floating) member.exponent_shift = shared_exponent ? first : used;
    if (!shared_exponent || used == first) used += format.exponent_bits;
    member.shift = std::exchange(used, used + format.bits);
    all.push_back(member);
  }
  require_room(used, dtype);
  members = std::move(all);
}

int Word::size() const {
  auto count = std::ssize(members);
  for (const std::int64_t extent : per_word) count *= extent;
  return static_cast<int>(count);
}

Member Word::at(int position) const {
  if (!is_array()) return members[static_cast<std::size_t>(position)];
  return {members.front().format, position * members.front().format.bits};
}

Bits Word::mask() const {
  Bits bits = 0;
  for (int position = 0; position < size(); ++position) bits |= at(position).mask();
  return bits;
}

std::vector<std::int64_t> Word::field_extents(std::vector<std::int64_t> words) const {
  for (std::size_t axis = 0; axis < per_word.size(); ++axis) {
    require(!__builtin_mul_overflow(words[axis], per_word[axis], &words[axis]),
            "the extent of a quant array does not fit in 63 bits");
  }
  return words;
}

bool Word::is_valid() const try {
  if (members.empty()) return false;
  if (is_array()) return *this == array(bit_width(dtype), members.front().format, per_word);
  Word rebuilt = empty(bit_width(dtype));
  for (std::size_t next = 0; next < members.size();) {
    const Member& first = members[next];
    std::vector<Format> group;
    do {
      group.push_back(members[next++].format);
    } while (next < members.size() && members[next].shares_exponent_with(first));
    rebuilt.add(group, first.shares_exponent);
  }
  return *this == rebuilt;
} catch (const Error&) {
  return false;
}

}  // namespace taichi_lite::quant
