// setp, set and selp.
#include "instructions/float_rules.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

enum class Relation : std::uint8_t { equal, unequal, less, at_most, greater, at_least, ordered };

// False where either value is NaN.
template <class T>
Handler relation_handler(Relation relation) {
  switch (relation) {
    case Relation::equal: return lanewise([](T a, T b) { return a == b; });
    case Relation::unequal: return lanewise([](T a, T b) -> bool { return (a < b) | (a > b); });
    case Relation::less: return lanewise([](T a, T b) { return a < b; });
    case Relation::at_most: return lanewise([](T a, T b) { return a <= b; });
    case Relation::greater: return lanewise([](T a, T b) { return a > b; });
    case Relation::at_least: return lanewise([](T a, T b) { return a >= b; });
    default: return lanewise([](T a, T b) -> bool { return (a < b) | (a >= b); });
  }
}

struct Comparison {
  Handler handler;
  bool inverted = false;
};

Comparison comparison(Decoder& decoder, Type type) {
  int choice = decoder.accept_one({"eq", "ne", "lt", "le", "gt", "ge"});
  bool inverted = false;
  if (choice < 0 && type.is_float()) {
    choice = decoder.accept("num") ? static_cast<int>(Relation::ordered) : -1;
    // Each of these is the negation of the relation at its position.
    inverted = choice < 0;
    if (inverted) choice = decoder.expect_one({"neu", "equ", "geu", "gtu", "leu", "ltu", "nan"});
  } else if (choice < 0 && type.kind == Type::Kind::unsigned_) {
    choice = static_cast<int>(Relation::less) + decoder.expect_one({"lo", "ls", "hi", "hs"});
  }
  if (choice < 0 || (type.kind == Type::Kind::bits && choice > 1)) {
    reject("the type has no such comparison");
  }
  const auto make = [&]<class T>(T) { return relation_handler<T>(static_cast<Relation>(choice)); };
  return {type.is_float() ? for_float(type, make) : for_integer(type, make), inverted};
}

// The value to compare, as an f32 if it is a 16-bit float. `half` picks one of a packed pair.
Operand comparand(Decoder& decoder, int index, Type type, bool flush, int half) {
  Operand value = decoder.source(index, type);
  if (!type.is_half()) return flush ? decoder.evaluate(flush_handler(), {value}) : value;
  if (half == 1)
    value = decoder.evaluate(lanewise([](std::uint32_t a) { return a >> 16; }), {value});
  if (flush) {
    value = decoder.evaluate(lanewise([](std::uint16_t a) { return flushed_half(a); }), {value});
  }
  return decoder.evaluate(half_to_float_handler(type), {value});
}

// Writes the outcome to `first`, and to `second` its complement or that of the upper halves.
void compare(Decoder& decoder, Operand first, std::optional<Operand> second) {
  const Type type =
      decoder.type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64");
  if (type.kind == Type::Kind::bfloat) decoder.require_target(90);
  const bool flush = type.kind == Type::Kind::float_ && type != f64 && decoder.accept("ftz");
  const Comparison test = comparison(decoder, type);
  const int logic = decoder.accept_one({"and", "or", "xor"});
  const auto emit_test = [&](Operand result, int half) {
    decoder.emit(test.handler, {result, comparand(decoder, 1, type, flush, half),
                                comparand(decoder, 2, type, flush, half)});
    result.negated = test.inverted;
    return result;
  };
  if (logic < 0 && !second && !test.inverted) {
    emit_test(first, 0);
    return;
  }
  const auto combine = [&](Operand outcome) {
    if (logic < 0) return outcome;
    const std::array handlers{lanewise([](bool a, bool b) { return a && b; }),
                              lanewise([](bool a, bool b) { return a || b; }),
                              lanewise([](bool a, bool b) { return a != b; })};
    return decoder.evaluate(handlers[logic], {outcome, decoder.source(3, pred)});
  };
  Operand outcome = emit_test(decoder.builder().temporary(), 0);
  const Operand combined = combine(outcome);
  if (second) {
    outcome.negated = !outcome.negated;
    if (type.packed) outcome = emit_test(decoder.builder().temporary(), 1);
    decoder.copy(*second, combine(outcome), pred);
  }
  decoder.copy(first, combined, pred);
}

void set_predicate(Decoder& decoder) {
  if (decoder.parsed_operand(0).kind != ParsedOperand::Kind::list) {
    compare(decoder, decoder.destination(0, pred), std::nullopt);
    return;
  }
  const auto [first, second] = decoder.destination_and_flag(pred);
  compare(decoder, first, second);
}

Handler select_handler(Type type) {
  return for_width(type,
                   []<class T>(T) { return lanewise([](T a, T b, bool c) { return c ? a : b; }); });
}

void set_value(Decoder& decoder) {
  const Type type = decoder.type("u32 s32 f32");
  if (decoder.last_type().value_or(b32).packed) reject("packed operands are not simulated");
  const Operand outcome = decoder.builder().temporary();
  compare(decoder, outcome, std::nullopt);
  const Operand truth = decoder.constant(type == f32 ? std::bit_cast<std::uint32_t>(1.0F) : ~0U);
  decoder.emit(select_handler(type),
               {decoder.destination(0, type), truth, decoder.constant(0), outcome});
}

void select(Decoder& decoder) {
  const Type type = decoder.type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  decoder.compute(select_handler(type), type, {type, type, pred});
}

}  // namespace

InstructionSet comparison_instructions() {
  return {{"setp", set_predicate}, {"set", set_value}, {"selp", select}};
}

}  // namespace simulator
