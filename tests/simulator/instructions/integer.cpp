// Integer arithmetic.
#include <algorithm>

#include "instructions/decoder.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

constexpr std::string_view integers = "u16 u32 u64 s16 s32 s64";

// The type of twice the width and the same sign.
template <class T>
using Wide = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
    std::conditional_t<sizeof(T) == 4,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, std::int32_t, std::uint32_t>>>;

Handler sum(Type type, bool subtract) {
  return for_width(type, [&]<class T>(T) {
    return subtract ? lanewise([](T a, T b) -> T { return a - b; })
                    : lanewise([](T a, T b) -> T { return a + b; });
  });
}

// Finishes add, sub or mad in their forms that read or write the carry flag.
void sum_with_carry(Decoder& decoder, Type type, Operand left, Operand right, bool subtract) {
  const Operand flag = decoder.builder().carry_flag();
  const Operand carry = decoder.name().ends_with('c') ? flag : decoder.constant(0, 1);
  const Handler value = for_width(type, [&]<class T>(T) {
    return subtract ? lanewise([](T a, T b, bool c) -> T { return a - b - c; })
                    : lanewise([](T a, T b, bool c) -> T { return a + b + c; });
  });
  const Handler overflow = for_width(type, [&]<class T>(T) {
    return subtract ? lanewise([](T a, T b, bool c) { return c ? a <= b : a < b; })
                    : lanewise([](T a, T b, bool c) { return c ? T(~a) <= b : T(~a) < b; });
  });
  const Operand result = decoder.evaluate(value, {left, right, carry});
  if (decoder.accept("cc")) decoder.emit(overflow, {flag, left, right, carry});
  decoder.copy(decoder.destination(0, type), result, type);
}

void add_or_subtract(Decoder& decoder) {
  const bool subtract = decoder.name().starts_with("sub");
  if (decoder.accept("sat")) {
    const Type type = decoder.type("s32");
    const Handler saturating = lanewise([](std::int32_t a, std::int32_t b,
                                           bool negate) -> std::int32_t {
      return std::clamp<std::int64_t>(a + (negate ? -std::int64_t{b} : b), INT32_MIN, INT32_MAX);
    });
    decoder.emit(saturating, {decoder.destination(0, type), decoder.source(1, type),
                              decoder.source(2, type), decoder.constant(subtract, 1)});
    return;
  }
  const Type type = decoder.type(integers);
  if (decoder.name().ends_with('c') || decoder.has("cc")) {
    sum_with_carry(decoder, type, decoder.source(1, type), decoder.source(2, type), subtract);
  } else {
    decoder.compute(sum(type, subtract), type, {type, type});
  }
}

struct Product {
  Handler handler;
  Type operand;
  Type result;
};

Product product(Decoder& decoder) {
  if (decoder.accept("wide")) {
    const Type type = decoder.type("u16 u32 s16 s32");
    const Handler handler = for_integer(type, []<class T>(T) -> Handler {
      if constexpr (sizeof(T) == 8) {
        return nullptr;
      } else {
        return lanewise([](T a, T b) { return Wide<T>{a} * Wide<T>{b}; });
      }
    });
    return {handler, type, {type.kind, 2 * type.width}};
  }
  const bool high = decoder.expect_one({"lo", "hi"}) == 1;
  const Type type = decoder.type(integers);
  const Handler handler = high ? for_integer(type,
                                             []<class T>(T) {
                                               return lanewise([](T a, T b) -> T {
                                                 return Wide<T>{a} * Wide<T>{b} >> (8 * sizeof(T));
                                               });
                                             })
                               : for_width(type, []<class T>(T) {
                                   return lanewise([](T a, T b) -> T { return Stored<T>{a} * b; });
                                 });
  return {handler, type, type};
}

void multiply(Decoder& decoder) {
  const auto [handler, type, result] = product(decoder);
  decoder.compute(handler, result, {type, type});
}

void multiply_add(Decoder& decoder) {
  const auto [handler, type, result] = product(decoder);
  const Operand left =
      decoder.evaluate(handler, {decoder.source(1, type), decoder.source(2, type)});
  const Operand right = decoder.source(3, result);
  if (decoder.name() == "madc" || decoder.has("cc")) {
    sum_with_carry(decoder, result, left, right, false);
  } else {
    decoder.emit(sum(result, false), {decoder.destination(0, result), left, right});
  }
}

// Division by zero gives an unspecified value and no fault.
void divide(Decoder& decoder) {
  const Type type = decoder.type(integers);
  const Handler handler = for_integer(type, [&]<class T>(T) {
    if (decoder.name() == "div") {
      return lanewise([](T a, T b) -> T {
        if (b == 0) return T(-1);
        return std::is_signed_v<T> && b == T(-1) ? T(0 - std::make_unsigned_t<T>(a)) : a / b;
      });
    }
    return lanewise([](T a, T b) -> T {
      if (b == 0) return T(-1);
      return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
    });
  });
  decoder.compute(handler, type, {type, type});
}

void minimum_or_maximum(Decoder& decoder) {
  const bool relu = decoder.accept("relu");
  if (relu) decoder.require_target(90);
  const Type type = decoder.type(relu ? "s32" : integers);
  const auto extreme = [&](bool minimum) {
    return for_integer(type, [&]<class T>(T) {
      return minimum ? lanewise([](T a, T b) { return a < b ? a : b; })
                     : lanewise([](T a, T b) { return a < b ? b : a; });
    });
  };
  decoder.compute(extreme(decoder.name() == "min"), type, {type, type});
  if (!relu) return;
  const Operand result = decoder.destination(0, type);
  decoder.emit(extreme(false), {result, result, decoder.constant(0)});
}

void negate_or_absolute(Decoder& decoder) {
  const Type type = decoder.type("s16 s32 s64");
  const Handler handler = for_width(type, [&]<class T>(T) {
    return decoder.name() == "neg"
               ? lanewise([](T a) -> T { return -a; })
               : lanewise([](T a) -> T { return std::make_signed_t<T>(a) < 0 ? -a : a; });
  });
  decoder.compute(handler, type, {type});
}

void sum_of_absolute_difference(Decoder& decoder) {
  const Type type = decoder.type(integers);
  const Handler handler = for_integer(type, []<class T>(T) {
    using Bits = std::make_unsigned_t<T>;
    return lanewise(
        [](T a, T b, Bits c) -> Bits { return c + Bits(std::max(a, b)) - Bits(std::min(a, b)); });
  });
  decoder.compute(handler, type, {type, type, type});
}

}  // namespace

InstructionSet integer_instructions() {
  return {{"add", add_or_subtract},
          {"addc", add_or_subtract},
          {"sub", add_or_subtract},
          {"subc", add_or_subtract},
          {"mul", multiply},
          {"mad", multiply_add},
          {"madc", multiply_add},
          {"div", divide},
          {"rem", divide},
          {"min", minimum_or_maximum},
          {"max", minimum_or_maximum},
          {"neg", negate_or_absolute},
          {"abs", negate_or_absolute},
          {"sad", sum_of_absolute_difference}};
}

}  // namespace simulator
