// Arithmetic on f16 and bf16, alone or packed in pairs. It is done in double precision, where
// products are exact, and rounded once.
#include "instructions/float_rules.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

enum Option : std::uint8_t {
  brain = 1,
  packed = 2,
  flush = 4,
  saturate = 8,
  keep_nan = 16,
  relu = 32
};

template <class Function>
std::uint16_t on_halves(std::uint16_t a, std::uint16_t b, std::uint16_t c, int options) {
  const auto read = [&](std::uint16_t bits) {
    return from_half(options & flush ? flushed_half(bits) : bits, options & brain);
  };
  double value = Function()(read(a), read(b), read(c));
  if (options & keep_nan && std::isunordered(read(a), read(b))) value = NAN;
  if (options & saturate) value = saturated(value);
  if (options & relu && value < 0) value = 0;
  const std::uint16_t bits = to_half(value, options & brain);
  return options & flush ? flushed_half(bits) : bits;
}

template <class Function>
void finish(Decoder& decoder, int arity, int options, int brain_target, Function /*lambda*/) {
  const Type type = decoder.type("f16 f16x2 bf16 bf16x2");
  if (type.packed) options |= packed;
  if (type.kind == Type::Kind::bfloat) {
    decoder.require_target(brain_target);
    options |= brain;
  } else if (decoder.accept("ftz")) {
    options |= flush;
  }
  const Handler handler =
      lanewise([](std::uint32_t a, std::uint32_t b, std::uint32_t c, int options) {
        const std::uint32_t high =
            options & packed ? on_halves<Function>(a >> 16, b >> 16, c >> 16, options) : 0;
        return high << 16 | on_halves<Function>(a, b, c, options);
      });
  std::vector operands{decoder.destination(0, type)};
  for (int index = 1; index <= 3; ++index) {
    operands.push_back(decoder.source(std::min(index, arity), type));
  }
  operands.push_back(decoder.constant(options));
  decoder.emit(handler, operands);
}

void arithmetic(Decoder& decoder) {
  decoder.accept("rn");
  const int options = decoder.accept("sat") ? saturate : 0;
  if (decoder.name() == "add") {
    finish(decoder, 2, options, 90, [](double a, double b, double) { return sum_to_odd(a, b); });
  } else if (decoder.name() == "sub") {
    finish(decoder, 2, options, 90, [](double a, double b, double) { return sum_to_odd(a, -b); });
  } else {
    finish(decoder, 2, options, 90, [](double a, double b, double) { return a * b; });
  }
}

void fused_multiply_add(Decoder& decoder) {
  decoder.expect_one({"rn"});
  const int options = decoder.accept("sat") ? saturate : decoder.accept("relu") ? relu : 0;
  finish(decoder, 3, options, 80,
         [](double a, double b, double c) { return sum_to_odd(a * b, c); });
}

template <bool maximum>
void minimum_or_maximum(Decoder& decoder) {
  decoder.require_target(80);
  finish(decoder, 2, decoder.accept("NaN") ? keep_nan : 0, 80,
         [](double a, double b, double) { return extreme(a, b, maximum); });
}

void negate(Decoder& decoder) {
  finish(decoder, 1, 0, 80, [](double a, double, double) { return -a; });
}

void absolute(Decoder& decoder) {
  finish(decoder, 1, 0, 80, [](double a, double, double) { return std::abs(a); });
}

}  // namespace

InstructionSet half_instructions() {
  return {{"add", arithmetic},
          {"sub", arithmetic},
          {"mul", arithmetic},
          {"fma", fused_multiply_add},
          {"min", minimum_or_maximum<false>},
          {"max", minimum_or_maximum<true>},
          {"neg", negate},
          {"abs", absolute}};
}

}  // namespace simulator
