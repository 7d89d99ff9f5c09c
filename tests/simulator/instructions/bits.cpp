// Moves, logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "instructions/decoder.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

using std::uint32_t;
using std::uint64_t;

template <class T>
constexpr uint32_t width_of = 8 * sizeof(T);

Type part_type(Type whole, const ParsedOperand& parts) {
  const int count = static_cast<int>(parts.elements.size());
  if ((count != 2 && count != 4) || whole.kind != Type::Kind::bits || whole.width < 8 * count) {
    reject("cannot split the type into ", count, " parts");
  }
  return {Type::Kind::bits, whole.width / count};
}

void unpack(Decoder& decoder, Type type) {
  const ParsedOperand& parts = decoder.parsed_operand(0);
  const Type part = part_type(type, parts);
  const Operand whole = decoder.source(1, type);
  const Handler extract = for_width(type, []<class T>(T) {
    return lanewise([](T a, uint32_t shift) -> uint32_t { return a >> shift; });
  });
  int shift = 0;
  for (const ParsedOperand& element : parts.elements) {
    decoder.emit(extract, {decoder.destination(element, part), whole, decoder.constant(shift)});
    shift += part.width;
  }
}

void pack(Decoder& decoder, Type type) {
  const ParsedOperand& parts = decoder.parsed_operand(1);
  const Type part = part_type(type, parts);
  const Handler append = for_width(type, []<class T>(T) {
    return lanewise([](T high, uint32_t low, uint32_t width) -> T {
      return high << width | (low & (~0U >> (32 - width)));
    });
  });
  Operand whole = decoder.constant(0, type.width);
  for (std::size_t index = parts.elements.size(); index-- > 0;) {
    const Operand next = index == 0 ? decoder.destination(0, type) : decoder.builder().temporary();
    decoder.emit(append, {next, whole, decoder.source(parts.elements[index], part),
                          decoder.constant(part.width)});
    whole = next;
  }
}

void move(Decoder& decoder) {
  const Type type = decoder.type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  const ParsedOperand& from = decoder.parsed_operand(1);
  if (decoder.parsed_operand(0).kind == ParsedOperand::Kind::list) {
    unpack(decoder, type);
  } else if (from.kind == ParsedOperand::Kind::list) {
    pack(decoder, type);
  } else {
    decoder.copy(decoder.destination(0, type), decoder.source_or_address(from, type), type);
  }
}

template <class Operator>
void logic(Decoder& decoder) {
  const Type type = decoder.type("pred b16 b32 b64");
  const Handler on_predicates = [](const Instruction& instruction, Warp& warp, Mask lanes) {
    const auto& operands = instruction.operands;
    warp.set_predicate(operands[0],
                       Operator()(warp.predicate(operands[1]), warp.predicate(operands[2])), lanes);
  };
  const Handler on_bits = for_width(
      type, []<class T>(T) { return lanewise([](T a, T b) -> T { return Operator()(a, b); }); });
  const Operand right = decoder.name() == "not" ? decoder.constant(~uint64_t{0}, type.width)
                                                : decoder.source(2, type);
  decoder.emit(type == pred ? on_predicates : on_bits,
               {decoder.destination(0, type), decoder.source(1, type), right});
}

void logical_not(Decoder& decoder) {
  const Type type = decoder.type("b16 b32 b64");
  decoder.compute(
      for_width(type, []<class T>(T) { return lanewise([](T a) -> T { return a == 0; }); }), type,
      {type});
}

void lookup_logic(Decoder& decoder) {
  decoder.type("b32");
  const Handler handler = lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row) {
      if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
    return result;
  });
  decoder.compute(handler, b32, {b32, b32, b32, b32});
}

// Counts beyond the width are clamped, not wrapped.
void shift_left(Decoder& decoder) {
  const Type type = decoder.type("b16 b32 b64");
  const Handler handler = for_width(type, []<class T>(T) {
    return lanewise([](T a, uint32_t count) -> T { return count < width_of<T> ? a << count : 0; });
  });
  decoder.compute(handler, type, {type, b32});
}

void shift_right(Decoder& decoder) {
  const Type type = decoder.type("b16 b32 b64 u16 u32 u64 s16 s32 s64");
  const Handler handler = for_integer(type, []<class T>(T) {
    return lanewise([](T a, uint32_t count) -> T {
      if constexpr (std::is_signed_v<T>) return a >> std::min(count, width_of<T> - 1);
      return count < width_of<T> ? a >> count : 0;
    });
  });
  decoder.compute(handler, type, {type, b32});
}

void funnel_shift(Decoder& decoder) {
  const bool left = decoder.expect_one({"l", "r"}) == 0;
  const bool wrap = decoder.expect_one({"wrap", "clamp"}) == 0;
  decoder.type("b32");
  const Handler handler =
      lanewise([](uint32_t low, uint32_t high, uint32_t count, bool left, bool wrap) -> uint32_t {
        count = wrap ? count % 32 : std::min(count, 32U);
        return (uint64_t{high} << 32 | low) >> (left ? 32 - count : count);
      });
  decoder.emit(handler,
               {decoder.destination(0, b32), decoder.source(1, b32), decoder.source(2, b32),
                decoder.source(3, b32), decoder.constant(left, 1), decoder.constant(wrap, 1)});
}

// The bits of a field, as far as they lie within a T, moved to the bottom.
template <class T>
T field_mask(uint32_t position, uint32_t length) {
  if (position >= width_of<T>) return 0;
  length = std::min(length, width_of<T> - position);
  return length == width_of<T> ? T(-1) : T((uint64_t{1} << length) - 1);
}

void extract_field(Decoder& decoder) {
  const Type type = decoder.type("u32 u64 s32 s64");
  const Handler handler = for_integer(type, []<class T>(T) {
    return lanewise([](T a, std::uint8_t position, std::uint8_t length) -> T {
      if (length == 0) return 0;
      const T mask = field_mask<T>(position, length);
      const T field = (a >> (position % width_of<T>)) & mask;
      const uint32_t top = std::min<uint32_t>(position + length, width_of<T>) - 1;
      return std::is_signed_v<T> && (a >> top & 1) ? field | ~mask : field;
    });
  });
  decoder.compute(handler, type, {type, b32, b32});
}

void insert_field(Decoder& decoder) {
  const Type type = decoder.type("b32 b64");
  const Handler handler = for_width(type, []<class T>(T) {
    return lanewise([](T field, T base, std::uint8_t position, std::uint8_t length) -> T {
      const T mask = field_mask<T>(position, length);
      const uint32_t shift = position % width_of<T>;
      return (base & ~(mask << shift)) | (field & mask) << shift;
    });
  });
  decoder.compute(handler, type, {type, type, b32, b32});
}

void extend_field(Decoder& decoder) {
  const bool wrap = decoder.expect_one({"wrap", "clamp"}) == 0;
  const Type type = decoder.type("u32 s32");
  const Handler handler = lanewise([](uint32_t a, uint32_t length, bool wrap, bool is_signed) {
    const auto mask = field_mask<uint32_t>(0, wrap ? length % 32 : length);
    return is_signed && (a & (mask ^ mask >> 1)) ? a | ~mask : a & mask;
  });
  decoder.emit(handler,
               {decoder.destination(0, b32), decoder.source(1, b32), decoder.source(2, b32),
                decoder.constant(wrap, 1), decoder.constant(type.is_signed(), 1)});
}

void permute(Decoder& decoder) {
  decoder.type("b32");
  const Handler handler = lanewise([](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (int index = 0; index < 4; ++index) {
      const uint32_t selector = selectors >> (4 * index);
      uint32_t byte = (uint64_t{high} << 32 | low) >> (8 * (selector & 7)) & 0xff;
      if (selector & 8) byte = byte & 0x80 ? 0xff : 0;
      result |= byte << (8 * index);
    }
    return result;
  });
  decoder.compute(handler, b32, {b32, b32, b32});
}

void count_bits(Decoder& decoder) {
  const Type type = decoder.type("b32 b64");
  const Handler handler = for_width(type, [&]<class T>(T) {
    return decoder.name() == "popc" ? lanewise([](T a) { return std::popcount(a); })
                                    : lanewise([](T a) { return std::countl_zero(a); });
  });
  decoder.compute(handler, b32, {type});
}

void find_top_bit(Decoder& decoder) {
  const Operand as_shift = decoder.constant(decoder.accept("shiftamt"), 1);
  const Type type = decoder.type("u32 u64 s32 s64");
  const Handler handler = for_integer(type, []<class T>(T) {
    return lanewise([](T a, bool as_shift) -> uint32_t {
      const std::make_unsigned_t<T> bits = std::cmp_less(a, 0) ? ~a : a;
      if (bits == 0) return ~0U;
      return as_shift ? std::countl_zero(bits) : std::bit_width(bits) - 1;
    });
  });
  decoder.emit(handler, {decoder.destination(0, b32), decoder.source(1, type), as_shift});
}

void reverse_bits(Decoder& decoder) {
  const Type type = decoder.type("b32 b64");
  const Handler handler = for_width(type, []<class T>(T) {
    return lanewise([](T a) {
      T result = 0;
      for (uint32_t bit = 0; bit < width_of<T>; ++bit) result = result << 1 | (a >> bit & 1);
      return result;
    });
  });
  decoder.compute(handler, type, {type});
}

}  // namespace

InstructionSet bit_instructions() {
  return {{"mov", move},
          {"and", logic<std::bit_and<>>},
          {"or", logic<std::bit_or<>>},
          {"xor", logic<std::bit_xor<>>},
          {"not", logic<std::bit_xor<>>},
          {"cnot", logical_not},
          {"lop3", lookup_logic},
          {"shl", shift_left},
          {"shr", shift_right},
          {"shf", funnel_shift},
          {"bfe", extract_field},
          {"bfi", insert_field},
          {"szext", extend_field},
          {"prmt", permute},
          {"popc", count_bits},
          {"clz", count_bits},
          {"bfind", find_top_bit},
          {"brev", reverse_bits}};
}

}  // namespace simulator
