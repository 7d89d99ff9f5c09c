// atom and red.
#include <functional>

#include "instructions/addressing.h"
#include "instructions/float_rules.h"
#include "instructions/lanewise.h"
#include "machine/access.h"

namespace simulator {
namespace {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t,
                                std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>>;

// `Update` takes the old value, the two operands and whether the address is global.
template <class T, class Update>
Handler atomic(Update /*lambda*/) {
  return [](const Instruction& instruction, Warp& warp, Mask lanes) {
    Accessor accessor(instruction, warp, instruction.operands[base_slot], sizeof(T),
                      Access::atomic);
    Stored<T>* results = warp.row<T>(instruction.operands[0]);
    const Stored<T>* first = warp.row<T>(instruction.operands[1]);
    const Stored<T>* second = warp.row<T>(instruction.operands[2]);
    for_each_lane_in_any_order(warp, lanes, [&](int lane) {
      std::byte* bytes = accessor.reach(lane);
      T& target = *reinterpret_cast<T*>(bytes);
      const T old = target;
      target = Update()(old, T(first[lane]), T(second[lane]), accessor.is_global());
      // An atomic on one byte is a swap of its whole word, which leaves the neighbours as they are.
      if constexpr (!std::is_same_v<T, std::uint32_t>) {
        accessor.mark<Bits<T>>(bytes);
      } else if (accessor.is_marking()) {
        const auto before = std::bit_cast<std::array<std::byte, sizeof(T)>>(old);
        for (std::size_t index = 0; index < sizeof(T); ++index) {
          if (bytes[index] != before[index]) accessor.mark<std::uint8_t>(bytes + index);
        }
      }
      results[lane] = old;
    });
  };
}

template <bool brain>
std::uint16_t add_halves(std::uint16_t a, std::uint16_t b) {
  return to_half(sum_to_odd(from_half(a, brain), from_half(b, brain)), brain);
}

template <bool brain>
Handler add_half(Type type) {
  using std::uint16_t;
  using std::uint32_t;
  if (!type.packed) {
    return atomic<uint16_t>(
        [](uint16_t old, uint16_t a, uint16_t, bool) { return add_halves<brain>(old, a); });
  }
  return atomic<uint32_t>([](uint32_t old, uint32_t a, uint32_t, bool) {
    return uint32_t{add_halves<brain>(old >> 16, a >> 16)} << 16 | add_halves<brain>(old, a);
  });
}

template <class Operator>
Handler combine_bits(Type type) {
  return for_width(type, []<class T>(T) {
    return atomic<T>([](T old, T a, T, bool) -> T { return Operator()(old, a); });
  });
}

Handler add(Decoder& decoder, Type type) {
  if (type.is_half()) {
    decoder.expect_one({"noftz"});
    if (type.kind != Type::Kind::bfloat) return add_half<false>(type);
    decoder.require_target(90);
    return add_half<true>(type);
  }
  if (type == f32) {
    // The adder beside global memory flushes subnormals. Shared memory keeps them.
    return atomic<float>([](float old, float a, float, bool global) {
      return canonical(global ? flushed(flushed(old) + flushed(a)) : old + a);
    });
  }
  if (type == f64)
    return atomic<double>([](double old, double a, double, bool) { return old + a; });
  return combine_bits<std::plus<>>(type);
}

enum class Kind : std::uint8_t {
  add,
  min,
  max,
  and_,
  or_,
  xor_,
  increment,
  decrement,
  exchange,
  swap
};

Handler handler_for(Decoder& decoder, Kind kind, Type type) {
  switch (kind) {
    case Kind::add: return add(decoder, type);
    case Kind::and_: return combine_bits<std::bit_and<>>(type);
    case Kind::or_: return combine_bits<std::bit_or<>>(type);
    case Kind::xor_: return combine_bits<std::bit_xor<>>(type);
    case Kind::min:
    case Kind::max:
      return for_integer(type, [&]<class T>(T) {
        return kind == Kind::min ? atomic<T>([](T old, T a, T, bool) { return a < old ? a : old; })
                                 : atomic<T>([](T old, T a, T, bool) { return a > old ? a : old; });
      });
    case Kind::increment:
      return atomic<unsigned>(
          [](unsigned old, unsigned a, unsigned, bool) { return old >= a ? 0 : old + 1; });
    case Kind::decrement:
      return atomic<unsigned>([](unsigned old, unsigned a, unsigned, bool) {
        return old == 0 || old > a ? a : old - 1;
      });
    default:
      return for_width(type, [&]<class T>(T) {
        return kind == Kind::exchange
                   ? atomic<T>([](T, T a, T, bool) { return a; })
                   : atomic<T>([](T old, T a, T b, bool) { return old == a ? b : old; });
      });
  }
}

std::string_view types_for(Kind kind) {
  switch (kind) {
    case Kind::add: return "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2";
    case Kind::min:
    case Kind::max: return "u32 s32 u64 s64";
    case Kind::increment:
    case Kind::decrement: return "u32";
    case Kind::swap: return "b16 b32 b64";
    default: return "b32 b64";
  }
}

void decode_atomic(Decoder& decoder) {
  const bool returns = decoder.name() == "atom";
  if (decoder.accept_one({"relaxed", "release"}) < 0 && returns) {
    decoder.accept_one({"acquire", "acq_rel"});
  }
  accept_scope(decoder);
  const auto kind = static_cast<Kind>(
      decoder.expect_one({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  if (!returns && kind >= Kind::exchange) reject("a reduction cannot exchange");
  const Type type = decoder.type(types_for(kind));
  const std::size_t first = returns ? 1 : 0;
  const Address address = decode_address(decoder, first);
  if (address.space == Space::constant || address.space > Space::shared) {
    reject("atomics work on global and shared memory only");
  }
  const Operand result = returns ? decoder.destination(0, type) : decoder.builder().temporary();
  const Operand value = decoder.source(first + 1, type);
  const Operand replacement = kind == Kind::swap ? decoder.source(first + 2, type) : value;
  address.emit(decoder, handler_for(decoder, kind, type), {result, value, replacement}).flow =
      returns ? Flow::poll : Flow::next;
}

}  // namespace

InstructionSet atomic_instructions() { return {{"atom", decode_atomic}, {"red", decode_atomic}}; }

}  // namespace simulator
