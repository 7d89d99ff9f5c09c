// Single- and double-precision arithmetic.
#include <functional>

#include "driver/settings.h"
#include "instructions/approximations.h"
#include "instructions/float_rules.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

// Emits the handler with the steps that .ftz and .sat put around it.
void finish(Decoder& decoder, Type type, Handler handler, int arity,
            Rounding rounding = Rounding::nearest, bool may_saturate = false, bool seeded = false) {
  const bool flush = type == f32 && decoder.accept("ftz");
  const Operand result = decoder.destination(0, type);
  std::vector operands{result};
  for (int index = 1; index <= arity; ++index) {
    const Operand value = decoder.source(index, type);
    operands.push_back(flush ? decoder.evaluate(flush_handler(), {value}) : value);
  }
  if (seeded) operands.push_back(decoder.constant(settings::seed(), 64));
  set_rounding(decoder.emit(handler, operands), rounding);
  if (flush) decoder.emit(flush_handler(), {result, result});
  if (may_saturate && type == f32 && decoder.accept("sat")) {
    decoder.emit(saturate_handler(type), {result, result});
  }
}

Rounding required_rounding(Decoder& decoder) {
  const std::optional<Rounding> rounding = accept_rounding(decoder);
  if (!rounding) reject("a rounding modifier is missing");
  return *rounding;
}

template <float (*function)(float, std::uint64_t)>
void approximation(Decoder& decoder) {
  decoder.expect_one({"approx"});
  const Handler handler = lanewise([](float a, std::uint64_t seed) { return function(a, seed); });
  finish(decoder, decoder.type("f32"), handler, 1, Rounding::nearest, false, true);
}

template <double (*function)(double, std::uint64_t)>
void double_approximation(Decoder& decoder) {
  decoder.expect_one({"approx"});
  const Handler handler = lanewise([](double a, std::uint64_t seed) { return function(a, seed); });
  finish(decoder, decoder.type("f64"), handler, 1, Rounding::nearest, false, true);
}

template <class Operator>
Handler binary(Type type) {
  return for_float(type, []<class T>(T) {
    return lanewise([](T a, T b) { return canonical(Operator()(a, b)); });
  });
}

template <class Operator>
void arithmetic(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const Rounding rounding = accept_rounding(decoder).value_or(Rounding::nearest);
  finish(decoder, type, binary<Operator>(type), 2, rounding, true);
}

void fused_multiply_add(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const Handler handler = for_float(type, []<class T>(T) {
    return lanewise([](T a, T b, T c) { return canonical(std::fma(a, b, c)); });
  });
  finish(decoder, type, handler, 3, required_rounding(decoder), true);
}

void divide(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const int form = type == f32 ? decoder.accept_one({"approx", "full"}) : -1;
  if (form < 0) {
    finish(decoder, type, binary<std::divides<>>(type), 2, required_rounding(decoder));
    return;
  }
  const Handler handler = form == 0 ? lanewise([](float a, float b, std::uint64_t seed) {
    return approximate::limited_quotient(a, b, seed);
  })
                                    : lanewise([](float a, float b, std::uint64_t seed) {
                                        return approximate::quotient(a, b, seed);
                                      });
  finish(decoder, type, handler, 2, Rounding::nearest, false, true);
}

void rounded_reciprocal_or_root(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const Handler handler = for_float(type, [&]<class T>(T) {
    return decoder.name() == "rcp" ? lanewise([](T a) { return canonical(1 / a); })
                                   : lanewise([](T a) { return canonical(std::sqrt(a)); });
  });
  finish(decoder, type, handler, 1, required_rounding(decoder));
}

void reciprocal(Decoder& decoder) {
  if (!decoder.has("approx")) {
    rounded_reciprocal_or_root(decoder);
  } else if (decoder.last_type() == f64 && decoder.accept("ftz")) {
    double_approximation<approximate::upper_reciprocal>(decoder);
  } else {
    approximation<approximate::reciprocal>(decoder);
  }
}

void root(Decoder& decoder) {
  decoder.has("approx") ? approximation<approximate::root>(decoder)
                        : rounded_reciprocal_or_root(decoder);
}

void reciprocal_root(Decoder& decoder) {
  if (decoder.last_type() != f64) {
    approximation<approximate::reciprocal_root>(decoder);
  } else if (decoder.accept("ftz")) {
    double_approximation<approximate::upper_reciprocal_root>(decoder);
  } else {
    double_approximation<approximate::emulated_reciprocal_root>(decoder);
  }
}

template <bool maximum>
void minimum_or_maximum(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  Handler handler = for_float(
      type, []<class T>(T) { return lanewise([](T a, T b) { return extreme(a, b, maximum); }); });
  if (type == f32 && decoder.accept("NaN")) {
    decoder.require_target(80);
    handler = lanewise([](float a, float b) {
      return std::isunordered(a, b) ? canonical(a + b) : extreme(a, b, maximum);
    });
  }
  finish(decoder, type, handler, 2);
}

// PTX does not promise that these change the sign of a NaN, so here they do not.
void negate_or_absolute(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const Handler handler = for_float(type, [&]<class T>(T) {
    return decoder.name() == "neg"
               ? lanewise([](T a) { return std::isnan(a) ? canonical(a) : -a; })
               : lanewise([](T a) { return std::isnan(a) ? canonical(a) : std::abs(a); });
  });
  finish(decoder, type, handler, 1);
}

void copy_sign(Decoder& decoder) {
  const Type type = decoder.type("f32 f64");
  const Handler handler = for_float(type, []<class T>(T) {
    return lanewise([](T sign, T magnitude) { return std::copysign(magnitude, sign); });
  });
  decoder.compute(handler, type, {type, type});
}

void test_class(Decoder& decoder) {
  constexpr int nan = 1 << FP_NAN;
  constexpr int infinite = 1 << FP_INFINITE;
  constexpr int subnormal = 1 << FP_SUBNORMAL;
  // PTX counts zero as normal.
  constexpr int normal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr std::array classes{
      normal | subnormal, infinite, normal | subnormal | infinite, nan, normal, subnormal};
  const int wanted = classes[decoder.expect_one(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  const Type type = decoder.type("f32 f64");
  const Handler handler = for_float(type, []<class T>(T) {
    return lanewise([](T a, int wanted) { return (wanted >> std::fpclassify(a) & 1) != 0; });
  });
  decoder.emit(handler,
               {decoder.destination(0, pred), decoder.source(1, type), decoder.constant(wanted)});
}

}  // namespace

InstructionSet float_instructions() {
  return {{"add", arithmetic<std::plus<>>},
          {"sub", arithmetic<std::minus<>>},
          {"mul", arithmetic<std::multiplies<>>},
          {"fma", fused_multiply_add},
          {"mad", fused_multiply_add},
          {"div", divide},
          {"rcp", reciprocal},
          {"sqrt", root},
          {"rsqrt", reciprocal_root},
          {"sin", approximation<approximate::sin>},
          {"cos", approximation<approximate::cos>},
          {"tanh", approximation<approximate::tanh>},
          {"ex2", approximation<approximate::exp2>},
          {"lg2", approximation<approximate::log2>},
          {"min", minimum_or_maximum<false>},
          {"max", minimum_or_maximum<true>},
          {"neg", negate_or_absolute},
          {"abs", negate_or_absolute},
          {"copysign", copy_sign},
          {"testp", test_class}};
}

}  // namespace simulator
