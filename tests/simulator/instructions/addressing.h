// What loads, stores and atomics have in common.
#pragma once

#include "instructions/decoder.h"

namespace simulator {

struct Address {
  Space space;
  Operand base;  // 64 bits wide
  std::int64_t offset;

  // Emits an instruction that has the base in `base_slot`.
  Instruction& emit(Decoder& decoder, Handler handler, const std::vector<Operand>& operands) const;
};

inline constexpr int base_slot = 4;

Space accept_space(Decoder& decoder);

// Reads the state space and the operand in brackets at this index.
Address decode_address(Decoder& decoder, std::size_t index);

// Memory is sequentially consistent here, so an ordering and its scope change nothing.
bool accept_scope(Decoder& decoder);

}  // namespace simulator
