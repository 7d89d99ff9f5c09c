// Shuffles, votes, matches, warp reductions and barriers. A handler here runs once the scheduler
// has gathered the lanes, and sees what they brought in `Warp::offered`.
#include <functional>

#include "instructions/decoder.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

using std::uint32_t;

void fill_result(const Instruction& instruction, Warp& warp, Mask lanes, uint32_t value) {
  uint32_t* results = warp.row<uint32_t>(instruction.operands[slot::result]);
  for_each_lane(lanes, [&](int lane) { results[lane] = value; });
}

void fill_flag(const Instruction& instruction, Warp& warp, Mask lanes, bool value) {
  warp.set_predicate(instruction.operands[slot::result], value ? all_lanes : 0, lanes);
}

Mask lanes_offering(const Warp& warp, std::uint64_t value) {
  Mask found = 0;
  for (int lane = 0; lane < warp_size; ++lane) found |= Mask{warp.offered[lane] == value} << lane;
  return found & warp.participants;
}

enum class Direction : std::uint8_t { up, down, butterfly, index };

template <Direction direction>
void shuffle_lanes(const Instruction& instruction, Warp& warp, Mask lanes) {
  uint32_t* results = warp.row<uint32_t>(instruction.operands[slot::result]);
  const int* selectors = warp.row<int>(instruction.operands[slot::lane]);
  const int* clamps = warp.row<int>(instruction.operands[slot::clamp]);
  Mask in_range = 0;
  for_each_lane(lanes, [&](int lane) {
    const int selector = selectors[lane] & 31;
    const int segment = clamps[lane] >> 8 & 31;
    const int bound = (lane & segment) | (clamps[lane] & 31 & ~segment);
    int from = direction == Direction::up          ? lane - selector
               : direction == Direction::down      ? lane + selector
               : direction == Direction::butterfly ? lane ^ selector
                                                   : (lane & segment) | (selector & ~segment);
    const bool valid = direction == Direction::up ? from >= bound : from <= bound;
    if (!valid) from = lane;
    in_range |= Mask{valid} << lane;
    // A lane outside the mask supplies an undefined value.
    results[lane] =
        warp.participants >> from & 1 ? warp.offered[from] : warp.launch->random->next();
  });
  warp.set_predicate(instruction.operands[slot::flag], in_range, lanes);
}

void shuffle(Decoder& decoder) {
  decoder.expect_one({"sync"});
  constexpr std::array handlers{shuffle_lanes<Direction::up>, shuffle_lanes<Direction::down>,
                                shuffle_lanes<Direction::butterfly>,
                                shuffle_lanes<Direction::index>};
  const Handler handler = handlers[decoder.expect_one({"up", "down", "bfly", "idx"})];
  decoder.type("b32");
  const auto [result, flag] = decoder.destination_and_flag(b32);
  decoder
      .emit(handler, {result, flag, decoder.widen(decoder.source(1, b32)), decoder.source(4, b32),
                      decoder.source(2, b32), decoder.source(3, b32)})
      .flow = Flow::shuffle;
}

void vote(Decoder& decoder) {
  decoder.expect_one({"sync"});
  constexpr std::array<Handler, 4> handlers{
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_result(instruction, warp, lanes, lanes_offering(warp, 1));
      },
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_flag(instruction, warp, lanes, lanes_offering(warp, 0) == 0);
      },
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_flag(instruction, warp, lanes, lanes_offering(warp, 1) != 0);
      },
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_flag(instruction, warp, lanes, !lanes_offering(warp, 0) || !lanes_offering(warp, 1));
      }};
  const int mode = decoder.expect_one({"ballot", "all", "any", "uni"});
  const Type type = decoder.type(mode == 0 ? "b32" : "pred");
  const Operand offered = decoder.evaluate(lanewise([](bool a) -> std::uint64_t { return a; }),
                                           {decoder.source(1, pred)});
  decoder.emit(handlers[mode], {decoder.destination(0, type), {}, offered, decoder.source(2, b32)})
      .flow = Flow::collective;
}

void match_any(const Instruction& instruction, Warp& warp, Mask lanes) {
  while (lanes != 0) {
    const Mask peers = lanes_offering(warp, warp.offered[std::countr_zero(lanes)]);
    fill_result(instruction, warp, lanes & peers, peers);
    lanes &= ~peers;
  }
}

void match_all(const Instruction& instruction, Warp& warp, Mask lanes) {
  const bool same =
      lanes_offering(warp, warp.offered[std::countr_zero(lanes)]) == warp.participants;
  fill_result(instruction, warp, lanes, same ? warp.participants : 0);
  warp.set_predicate(instruction.operands[slot::flag], same ? all_lanes : 0, lanes);
}

void match(Decoder& decoder) {
  decoder.expect_one({"sync"});
  const Handler handler = decoder.expect_one({"any", "all"}) == 0 ? match_any : match_all;
  const Type type = decoder.type("b32 b64");
  const Operand value = decoder.source(1, type);
  const auto [result, flag] = decoder.destination_and_flag(b32);
  decoder
      .emit(handler,
            {result, flag, type == b64 ? value : decoder.widen(value), decoder.source(2, b32)})
      .flow = Flow::collective;
}

template <class T, class Combine>
Handler reduce_lanes(Combine /*lambda*/) {
  return [](const Instruction& instruction, Warp& warp, Mask lanes) {
    T total = T(warp.offered[std::countr_zero(warp.participants)]);
    for_each_lane(warp.participants & (warp.participants - 1),
                  [&](int lane) { total = Combine()(total, T(warp.offered[lane])); });
    fill_result(instruction, warp, lanes, total);
  };
}

void reduce(Decoder& decoder) {
  decoder.require_target(80);
  decoder.expect_one({"sync"});
  const int kind = decoder.expect_one({"add", "min", "max", "and", "or", "xor"});
  const bool is_signed = decoder.type(kind < 3 ? "u32 s32" : "b32").is_signed();
  const auto minimum = [](auto a, auto b) { return a < b ? a : b; };
  const auto maximum = [](auto a, auto b) { return a < b ? b : a; };
  const std::array handlers{
      reduce_lanes<uint32_t>(std::plus()),
      is_signed ? reduce_lanes<int>(minimum) : reduce_lanes<uint32_t>(minimum),
      is_signed ? reduce_lanes<int>(maximum) : reduce_lanes<uint32_t>(maximum),
      reduce_lanes<uint32_t>(std::bit_and()),
      reduce_lanes<uint32_t>(std::bit_or()),
      reduce_lanes<uint32_t>(std::bit_xor())};
  decoder
      .emit(handlers[kind], {decoder.destination(0, b32),
                             {},
                             decoder.widen(decoder.source(1, b32)),
                             decoder.source(2, b32)})
      .flow = Flow::collective;
}

void active_mask(Decoder& decoder) {
  const Handler handler = [](const Instruction& instruction, Warp& warp, Mask lanes) {
    fill_result(instruction, warp, lanes, lanes);
  };
  decoder.emit(handler, {decoder.destination(0, decoder.type("b32"))}).flow = Flow::observe;
}

Instruction& reducing_barrier(Decoder& decoder) {
  constexpr std::array<Handler, 3> handlers{
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_result(instruction, warp, lanes, warp.block->barrier_votes);
      },
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_flag(instruction, warp, lanes, warp.block->barrier_votes == warp.block->live_threads);
      },
      [](const Instruction& instruction, Warp& warp, Mask lanes) {
        fill_flag(instruction, warp, lanes, warp.block->barrier_votes != 0);
      }};
  const int kind = decoder.expect_one({"popc", "and", "or"});
  const Type type = decoder.type(kind == 0 ? "u32" : "pred");
  return decoder.emit(
      handlers[kind],
      {decoder.destination(0, type), decoder.source(2, pred), {}, decoder.source(1, b32)});
}

void barrier(Decoder& decoder) {
  if (decoder.name() == "bar" && decoder.accept("warp")) {
    decoder.expect_one({"sync"});
    decoder.emit(nullptr, {{}, {}, {}, decoder.source(0, b32)}).flow = Flow::collective;
    return;
  }
  decoder.accept("cta");
  Instruction& instruction = decoder.expect_one({"sync", "red"}) == 0
                                 ? decoder.emit(nullptr, {{}, {}, {}, decoder.source(0, b32)})
                                 : reducing_barrier(decoder);
  instruction.flow = Flow::barrier;
  instruction.immediate = decoder.name() == "bar" || decoder.accept("aligned");
}

}  // namespace

InstructionSet collective_instructions() {
  return {{"shfl", shuffle},           {"vote", vote},   {"match", match},    {"redux", reduce},
          {"activemask", active_mask}, {"bar", barrier}, {"barrier", barrier}};
}

}  // namespace simulator
