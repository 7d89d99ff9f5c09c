// Loads, stores, fences and conversions between address spaces.
#include <algorithm>

#include "instructions/addressing.h"
#include "instructions/lanewise.h"
#include "machine/access.h"

namespace simulator {
namespace {

constexpr std::string_view memory_types = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";

template <class T, int count>
std::array<Stored<T>*, count> rows(const Instruction& instruction, const Warp& warp) {
  std::array<Stored<T>*, count> result;
  for (int index = 0; index < count; ++index)
    result[index] = warp.row<T>(instruction.operands[index]);
  return result;
}

template <class T, int count, Access access>
void transfer(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Operand base = instruction.operands[base_slot];
  Accessor accessor(instruction, warp, base, sizeof(T) * count, access);
  const auto values = rows<T, count>(instruction, warp);
  const auto visit = [&](int lane) {
    std::byte* bytes = accessor.reach(lane);
    for (Stored<T>* row : values) {
      if constexpr (access != Access::load) accessor.mark<T>(bytes);
      T& element = *reinterpret_cast<T*>(bytes);
      if constexpr (access == Access::store) {
        element = static_cast<T>(row[lane]);
      } else {
        row[lane] = static_cast<Stored<T>>(+element);
      }
      bytes += sizeof(T);
    }
  };
  if constexpr (access == Access::store) {
    for_each_lane_in_any_order(warp, lanes, visit);
  } else if (lanes == all_lanes && base.bank == Operand::Bank::constants &&
             instruction.space != Space::local) {
    visit(0);
    for (Stored<T>* row : values) std::fill_n(row, warp_size, Stored<T>{row[0]});
  } else {
    for_each_lane(lanes, visit);
  }
}

// Reads `.volatile`, or an ordering with its scope.
bool accept_strong(Decoder& decoder, std::string_view ordering) {
  if (decoder.accept_one({"relaxed", ordering}) < 0) {
    return decoder.accept_one({"weak", "volatile"}) == 1;
  }
  if (!accept_scope(decoder)) reject("an ordering needs a scope");
  return true;
}

template <Access access>
Instruction& emit_transfer(Decoder& decoder, const Address& address, const ParsedOperand& data) {
  const int count = 1 << (1 + decoder.accept_one({"v2", "v4"}));
  const Type type = decoder.type(memory_types);
  if (count * type.width > 128) reject("a vector holds at most 128 bits");
  const std::vector<ParsedOperand> elements =
      data.kind == ParsedOperand::Kind::list ? data.elements : std::vector{data};
  if (std::ssize(elements) != count) reject("expected ", count, " values");
  std::vector<Operand> operands;
  operands.reserve(count);
  for (const ParsedOperand& element : elements) {
    operands.push_back(access == Access::store ? decoder.source(element, type, Fit::or_wider)
                                               : decoder.destination(element, type, Fit::or_wider));
  }
  const Handler handler = for_integer_or_byte(type, [&]<class Exact>(Exact) -> Handler {
    // The sign matters only where a load extends the value.
    using T = std::conditional_t<(access == Access::store || sizeof(Exact) >= 4),
                                 std::make_unsigned_t<Exact>, Exact>;
    if (count == 1) return transfer<T, 1, access>;
    return count == 2 ? transfer<T, 2, access> : transfer<T, 4, access>;
  });
  return address.emit(decoder, handler, operands);
}

void load(Decoder& decoder) {
  const bool strong = accept_strong(decoder, "acquire");
  if (!strong) decoder.accept_one({"ca", "cg", "cs", "lu", "cv"});
  const Address address = decode_address(decoder, 1);
  if (address.space == Space::global && !strong && decoder.accept("nc")) {
    decoder.builder().kernel().has_read_only_loads = true;
    emit_transfer<Access::read_only_load>(decoder, address, decoder.parsed_operand(0));
  } else {
    emit_transfer<Access::load>(decoder, address, decoder.parsed_operand(0)).flow =
        strong ? Flow::poll : Flow::next;
  }
}

void store(Decoder& decoder) {
  if (!accept_strong(decoder, "release")) decoder.accept_one({"wb", "cg", "cs", "wt"});
  const Address address = decode_address(decoder, 0);
  if (address.space == Space::constant || address.space == Space::parameter) {
    reject("the state space is read-only");
  }
  emit_transfer<Access::store>(decoder, address, decoder.parsed_operand(1));
}

Space expect_space(Decoder& decoder) {
  const Space space = accept_space(decoder);
  if (space == Space::generic) reject("a state space is missing");
  return space;
}

void convert_address(Decoder& decoder) {
  const std::uint64_t start = window(expect_space(decoder));
  const Type type = decoder.type("u64");
  decoder.emit(
      lanewise([](std::uint64_t a, std::uint64_t b) { return a + b; }),
      {decoder.destination(0, type), decoder.source_or_address(decoder.parsed_operand(1), type),
       decoder.constant(decoder.accept("to") ? -start : start, 64)});
}

void test_space(Decoder& decoder) {
  const Space space = expect_space(decoder);
  if (space == Space::constant) reject("constant memory has no window here");
  const Handler handler = lanewise([](std::uint64_t address, std::uint64_t start) {
    const std::uint64_t found = address >> window_bits << window_bits;
    return start == (found > window(Space::parameter) ? 0 : found);
  });
  decoder.emit(handler, {decoder.destination(0, pred), decoder.source(1, b64),
                         decoder.constant(window(space), 64)});
}

void fence(Decoder& decoder) {
  decoder.accept_one({"sc", "acq_rel", "acquire", "release"});
  if (!accept_scope(decoder)) reject("a fence needs a scope");
}

void memory_barrier(Decoder& decoder) { decoder.expect_one({"cta", "gl", "sys"}); }

}  // namespace

InstructionSet memory_instructions() {
  return {{"ld", load},
          {"st", store},
          {"cvta", convert_address},
          {"isspacep", test_space},
          {"fence", fence},
          {"membar", memory_barrier}};
}

}  // namespace simulator
