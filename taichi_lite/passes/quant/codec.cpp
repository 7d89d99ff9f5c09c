#include "taichi_lite/passes/quant/codec.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::passes {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Value;
using quant::f32_fraction_bits;
using quant::Format;
using quant::Kind;
using quant::low_bits;
using quant::Member;

class ExactMath {
 public:
  explicit ExactMath(ir::GraphBuilder& builder)
      : builder_(builder), was_fast_(builder.fast_math()) {
    builder.set_fast_math(false);
  }
  ExactMath(const ExactMath&) = delete;
  ExactMath& operator=(const ExactMath&) = delete;
  ~ExactMath() { builder_.set_fast_math(was_fast_); }

 private:
  ir::GraphBuilder& builder_;
  bool was_fast_;
};

Scalar reinterpreted(Scalar value, DType type) {
  return {value.builder, value.builder->bit_cast(value.value, type)};
}

Scalar min(Scalar a, Scalar b) { return a.apply(Op::min, b); }
Scalar is_zero(Scalar a) { return a.apply(Op::equal, a.with_bits(0)); }
Scalar lowest(Scalar bits, int count) {
  return bits & bits.with_bits(low_bits(count) & bit_mask(bits.value->dtype()));
}

// An integer from the lowest bits of a word.
Scalar extended(Scalar digits, const Format& format) {
  const int width = format.bits <= 32 ? 32 : 64;
  if (!format.is_signed) return lowest(digits.as(unsigned_integer(width)), format.bits);
  const int spare = width - format.bits;
  return (digits.as(signed_integer(width)) << spare) >> spare;
}

// Rounds half away from zero.
Scalar to_steps(Scalar number, const Format& format) {
  const DType type = format.compute;
  const Scalar scaled = number * (1 / format.scale);
  const Scalar bits = reinterpreted(scaled, unsigned_integer(bit_width(type)));
  const Scalar half =
      (bits & bits.with_bits(sign_bit(type))) | bits.with_bits(encode_float(type, 0.5));
  return (scaled + reinterpreted(half, type)).as(format.step_type());
}

Scalar decode_float(Scalar word, const Member& member) {
  const Format& format = member.format;
  const int width = format.magnitude_bits();
  const Scalar digits = (word >> member.shift).as(DType::u32);
  const Scalar stored =
      lowest((word >> member.exponent_shift).as(DType::u32), format.exponent_bits);
  Scalar power = select(is_zero(stored), stored, stored + format.exponent_offset())
                 << f32_fraction_bits;
  if (format.is_signed) power = power | ((digits >> width) << 31);
  const Scalar fraction = lowest(digits, width);
  if (!member.shares_exponent)
    return reinterpreted(power | (fraction << (f32_fraction_bits - width)), DType::f32);
  return fraction.as(DType::i32).as(DType::f32) * std::ldexp(1, 1 - width) *
         reinterpreted(power, DType::f32);
}

Scalar with_sign(Scalar digits, Scalar bits, const Format& format) {
  return format.is_signed ? digits | ((bits >> 31) << format.magnitude_bits()) : digits;
}

Scalar f32_bits(Scalar number) { return reinterpreted(number.as(DType::f32), DType::u32); }

// The digits follow the exponent, and the two take at most 32 bits.
Scalar encode_float(Scalar number, const Member& member, DType word) {
  const Format& format = member.format;
  const int dropped = f32_fraction_bits - format.magnitude_bits();
  const Scalar bits = f32_bits(number);
  const Scalar rounded = min(lowest(bits, 31) + bits.with_bits((Bits{1} << dropped) >> 1),
                             bits.with_bits(format.largest_float()));
  const Scalar exponent = rounded >> f32_fraction_bits;
  const Scalar digits =
      with_sign(lowest(rounded >> dropped, format.magnitude_bits()), bits, format);
  const Scalar both = (exponent - format.exponent_offset()) | (digits << format.exponent_bits);
  return select(format.exponent_offset() < exponent, both, bits.with_bits(0)).as(word)
         << member.exponent_shift;
}

// Members that share an exponent, each with the bits of an f32.
Scalar encode_group(std::span<const Member> group, std::span<const Scalar> values, DType word) {
  const Format& shared = group.front().format;
  const Scalar zero = values.front().with_bits(0);
  const Scalar largest =
      zero.with_bits(std::min(shared.largest_float(), quant::largest_finite_f32));
  const auto magnitude = [&](std::size_t k) { return min(lowest(values[k], 31), largest); };
  Scalar top = magnitude(0);
  for (std::size_t k = 1; k < group.size(); ++k) top = max(top, magnitude(k));
  top = top >> f32_fraction_bits;
  Scalar bits = (top - shared.exponent_offset()).as(word) << group.front().exponent_shift;
  for (std::size_t k = 0; k < group.size(); ++k) {
    const int width = group[k].format.magnitude_bits();
    const Scalar own = magnitude(k) >> f32_fraction_bits;
    const Scalar whole = select(is_zero(own), zero,
                                lowest(magnitude(k), f32_fraction_bits) | zero.with_bits(0x800000));
    const Scalar aligned = whole.apply(Op::shift_right, min(top - own, zero.with_bits(31)));
    const int dropped = f32_fraction_bits + 1 - width;
    const Scalar digits = min((aligned + zero.with_bits(Bits{1} << (dropped - 1))) >> dropped,
                              zero.with_bits(low_bits(width)));
    bits = bits | (with_sign(digits, values[k], group[k].format).as(word) << group[k].shift);
  }
  return select(shared.exponent_offset() < top, bits, bits.with_bits(0));
}

Member member_at(const quant::Word& word, Value position) {
  return word.at(word.is_array() ? 0 : static_cast<int>(position->bits()));
}

// Of an integer or a fixed-point member, in the word's type.
Scalar shift_of(ir::GraphBuilder& builder, const quant::Word& word, Value position) {
  const Member member = member_at(word, position);
  if (!word.is_array()) return {&builder, builder.integer(word.dtype, member.shift)};
  return (Scalar{&builder, position} * member.format.bits).as(word.dtype);
}

}  // namespace

const Format& Codec::format(Value position) const {
  return word_.members[word_.is_array() ? 0 : position->bits()].format;
}

Value Codec::mask(Value position) const {
  const Scalar shift = shift_of(builder_, word_, position);
  return shift.with_bits(low_bits(format(position).bits)).apply(Op::shift_left, shift).value;
}

Value Codec::decode(Value word, Value position) const {
  const ExactMath exact(builder_);
  const Member member = member_at(word_, position);
  const Format& stored = member.format;
  const Scalar bits{&builder_, word};
  if (stored.kind == Kind::floating) return decode_float(bits, member).as(stored.compute).value;
  const Scalar digits =
      extended(bits.apply(Op::shift_right, shift_of(builder_, word_, position)), stored);
  if (stored.kind == Kind::integer) return digits.as(stored.compute).value;
  return (digits.as(stored.step_type()).as(stored.compute) * stored.scale).value;
}

Value Codec::assign(Value word, std::span<const Assignment> assignments) const {
  const ExactMath exact(builder_);
  const Scalar old{&builder_, word};
  Scalar replaced = old.with_bits(0);
  Scalar bits = replaced;
  const auto value_of = [&](std::size_t number) {
    const auto given = std::ranges::find(assignments, number, [](const Assignment& each) {
      return static_cast<std::size_t>(each.position->bits());
    });
    return f32_bits(given != assignments.end() ? Scalar{&builder_, given->number}
                                               : decode_float(old, word_.members[number]));
  };
  Bits encoded_groups = 0;
  for (const auto& [position, value] : assignments) {
    const Member member = member_at(word_, position);
    const Scalar number{&builder_, value};
    if (member.format.kind != Kind::floating) {
      const Scalar digits =
          member.format.kind == Kind::fixed ? to_steps(number, member.format) : number;
      bits = bits | lowest(digits.as(word_.dtype), member.format.bits)
                        .apply(Op::shift_left, shift_of(builder_, word_, position));
      replaced = replaced | Scalar{&builder_, mask(position)};
    } else if (!member.shares_exponent) {
      bits = bits | encode_float(number, member, word_.dtype);
      replaced = replaced | old.with_bits(member.mask());
    } else if ((encoded_groups & member.mask()) == 0) {
      std::vector<Member> group;
      std::vector<Scalar> values;
      for (std::size_t k = 0; k < word_.members.size(); ++k) {
        if (!word_.members[k].shares_exponent_with(member)) continue;
        group.push_back(word_.members[k]);
        values.push_back(value_of(k));
        encoded_groups |= word_.members[k].mask();
      }
      bits = bits | encode_group(group, values, word_.dtype);
      replaced = replaced | old.with_bits(encoded_groups);
    }
  }
  return ((old & (old.with_bits(word_.mask()) ^ replaced)) | bits).value;
}

Value Codec::add_steps(Value word, Assignment addend) const {
  const ExactMath exact(builder_);
  const Scalar old{&builder_, word};
  const Scalar steps =
      to_steps({&builder_, addend.number}, format(addend.position)).as(word_.dtype);
  const Scalar sum = old + steps.apply(Op::shift_left, shift_of(builder_, word_, addend.position));
  return (old ^ ((old ^ sum) & Scalar{&builder_, mask(addend.position)})).value;
}

}  // namespace taichi_lite::passes
