// cvt.
#include <algorithm>

#include "instructions/float_rules.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

struct Conversion {
  Decoder& decoder;
  Type to;
  Type from;
  Operand result;
  Operand value;
};

// Takes an integer to 64 bits of the same sign, which keeps the number of handlers down.
void extend_source(Conversion& conversion) {
  if (conversion.from.width == 64) return;
  const Handler handler = for_integer_or_byte(
      conversion.from, []<class T>(T) { return lanewise([](T a) -> std::int64_t { return +a; }); });
  conversion.value = conversion.decoder.evaluate(handler, {conversion.value});
  conversion.from = {Type::Kind::signed_, 64};
}

void integer_to_integer(Conversion conversion) {
  const bool saturate = conversion.decoder.accept("sat");
  if (saturate) extend_source(conversion);
  const Handler handler = for_integer_or_byte(conversion.to, [&]<class To>(To) {
    const auto clamp = []<class From>(From) {
      return lanewise([](From a) -> To {
        return std::clamp<__int128_t>(a, std::numeric_limits<To>::min(),
                                      std::numeric_limits<To>::max());
      });
    };
    if (saturate)
      return conversion.from.is_signed() ? clamp(std::int64_t{}) : clamp(std::uint64_t{});
    return for_integer_or_byte(conversion.from, []<class From>(From) {
      return lanewise([](From a) { return static_cast<To>(+a); });
    });
  });
  conversion.decoder.emit(handler, {conversion.result, conversion.value});
}

// Takes an f32 or an f64 to a 16-bit format.
void narrow(const Conversion& conversion, Rounding rounding) {
  Decoder& decoder = conversion.decoder;
  const Handler handler = for_float(conversion.from, []<class T>(T) {
    return lanewise([](T a, bool brain, int rounding, bool saturate, bool relu) {
      if (saturate) a = saturated(a);
      return to_half(relu && a < 0 ? 0 : a, brain, static_cast<Rounding>(rounding));
    });
  });
  decoder.emit(handler,
               {conversion.result, conversion.value,
                decoder.constant(conversion.to.kind == Type::Kind::bfloat, 1),
                decoder.constant(static_cast<int>(rounding)),
                decoder.constant(decoder.has("sat"), 1), decoder.constant(decoder.has("relu"), 1)});
}

void integer_to_float(Conversion conversion) {
  Decoder& decoder = conversion.decoder;
  const std::optional<Rounding> rounding = accept_rounding(decoder);
  if (!rounding) reject("a rounding modifier is missing");
  if (conversion.to.is_half()) {
    const Handler to_odd = for_integer_or_byte(conversion.from, []<class T>(T) {
      return lanewise([](T a) {
        const int low = a & 0xfff;
        return sum_to_odd(static_cast<double>(a - low), low);
      });
    });
    conversion.value = decoder.evaluate(to_odd, {conversion.value});
    conversion.from = f64;
    narrow(conversion, *rounding);
    return;
  }
  // The host converts an unsigned integer in steps that turn zero into -0 when rounding down.
  const Handler handler = for_float(conversion.to, [&]<class To>(To) {
    return for_integer_or_byte(conversion.from, []<class From>(From) {
      return lanewise([](From a) { return a == 0 ? To{0} : static_cast<To>(a); });
    });
  });
  set_rounding(decoder.emit(handler, {conversion.result, conversion.value}), *rounding);
}

Handler accept_integer_rounding(Decoder& decoder, Type type) {
  const int choice = decoder.accept_one({"rni", "rzi", "rmi", "rpi"});
  if (choice < 0) return nullptr;
  return for_float(type, [&]<class T>(T) {
    return std::array{lanewise([](T a) { return canonical(std::nearbyint(a)); }),
                      lanewise([](T a) { return canonical(std::trunc(a)); }),
                      lanewise([](T a) { return canonical(std::floor(a)); }),
                      lanewise([](T a) { return canonical(std::ceil(a)); })}[choice];
  });
}

void float_to_integer(const Conversion& conversion) {
  Decoder& decoder = conversion.decoder;
  Operand whole = conversion.value;
  if (!decoder.accept("rzi")) {
    const Handler round = accept_integer_rounding(decoder, conversion.from);
    if (!round) reject("an integer rounding modifier is missing");
    whole = decoder.evaluate(round, {whole});
  }
  const Handler handler = for_float(conversion.from, [&]<class From>(From) {
    return for_integer_or_byte(conversion.to, []<class To>(To) {
      return lanewise([](From a) -> To {
        using Limits = std::numeric_limits<To>;
        // NaN gives zero, unless either type has 64 bits: then only the top bit is set.
        constexpr bool wide = sizeof(From) == 8 || sizeof(To) == 8;
        if (std::isnan(a)) return static_cast<To>(std::uint64_t{wide} << (8 * sizeof(To) - 1));
        if (a <= static_cast<From>(Limits::min())) return Limits::min();
        return a >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(a);
      });
    });
  });
  decoder.emit(handler, {conversion.result, whole});
}

// `written` is the source's type before a 16-bit float was widened.
void float_to_float(Conversion conversion, Type written) {
  Decoder& decoder = conversion.decoder;
  if (conversion.to == written) {
    if (const Handler round = accept_integer_rounding(decoder, conversion.from)) {
      conversion.value = decoder.evaluate(round, {conversion.value});
    }
  }
  const bool narrows = conversion.to.width < written.width;
  const bool changes_half =
      conversion.to.is_half() && written.is_half() && conversion.to != written;
  const std::optional<Rounding> given =
      narrows || changes_half ? accept_rounding(decoder) : std::nullopt;
  if (narrows && !given) reject("a rounding modifier is missing");
  const Rounding rounding = given.value_or(Rounding::nearest);
  if (conversion.to.is_half()) {
    narrow(conversion, rounding);
    return;
  }
  const Handler handler = for_float(conversion.to, [&]<class To>(To) {
    return for_float(conversion.from, []<class From>(From) {
      return lanewise([](From a) { return canonical(static_cast<To>(a)); });
    });
  });
  set_rounding(decoder.emit(handler, {conversion.result, conversion.value}), rounding);
}

void convert_pair(Decoder& decoder, Type to) {
  decoder.require_target(80);
  decoder.type("f32");
  const auto rounding = static_cast<Rounding>(decoder.expect_one({"rn", "rz"}));
  const std::array halves{decoder.builder().temporary(), decoder.builder().temporary()};
  for (const int index : {0, 1}) {
    narrow({decoder, to, f32, halves[index], decoder.source(index + 1, f32)}, rounding);
  }
  decoder.accept("relu");
  decoder.emit(lanewise([](std::uint32_t high, std::uint16_t low) { return high << 16 | low; }),
               {decoder.destination(0, to), halves[0], halves[1]});
}

void convert(Decoder& decoder) {
  const Type to = decoder.type("u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 f16x2 bf16x2");
  if (to.packed) {
    convert_pair(decoder, to);
    return;
  }
  const Type from = decoder.type("u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64");
  if (to.kind == Type::Kind::bfloat || from.kind == Type::Kind::bfloat) {
    decoder.require_target(to == f32 || from == f32 ? 80 : 90);
  }
  Conversion conversion{decoder, to, from,
                        decoder.destination(decoder.parsed_operand(0), to, Fit::or_wider),
                        decoder.source(decoder.parsed_operand(1), from, Fit::or_wider)};
  const bool flush = (to == f32 || from == f32) && decoder.accept("ftz");
  if (from.is_half()) {
    conversion.value = decoder.evaluate(half_to_float_handler(from), {conversion.value});
    conversion.from = f32;
  } else if (flush && from == f32) {
    conversion.value = decoder.evaluate(flush_handler(), {conversion.value});
  }

  if (from.is_float() && to.is_float()) {
    float_to_float(conversion, from);
  } else if (from.is_float()) {
    float_to_integer(conversion);
  } else if (to.is_float()) {
    integer_to_float(conversion);
  } else {
    integer_to_integer(conversion);
  }

  const Operand result = conversion.result;
  if (flush && to == f32) decoder.emit(flush_handler(), {result, result});
  if (to.is_half() && from == f32 && decoder.accept("relu")) decoder.require_target(80);
  if (decoder.accept("sat") && (to == f32 || to == f64)) {
    decoder.emit(saturate_handler(to), {result, result});
  }
}

}  // namespace

InstructionSet conversion_instructions() { return {{"cvt", convert}}; }

}  // namespace simulator
