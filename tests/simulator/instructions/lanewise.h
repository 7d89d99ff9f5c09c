// Makes a Handler out of a function of one lane's values.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "machine/warp.h"

namespace simulator {
namespace lanewise_detail {

template <class T>
struct Source {
  Source(const Warp& warp, Operand operand) : row(warp.row<T>(operand)) {}
  T operator[](int lane) const { return static_cast<T>(row[lane]); }
  const Stored<T>* row;
};

template <>
struct Source<bool> {
  Source(const Warp& warp, Operand operand) : bits(warp.predicate(operand)) {}
  bool operator[](int lane) const { return (bits >> lane & 1) != 0; }
  Mask bits;
};

// With this many lanes or more, computing all of them in vector registers is quicker.
inline constexpr int dense_lanes = 6;

template <class Function, class Result, class... Sources>
[[gnu::always_inline]] inline void apply(Warp& warp, Operand destination, Mask lanes,
                                         Sources... sources) {
  constexpr Function function;
  const bool dense = std::popcount(lanes) >= dense_lanes;
  if constexpr (std::is_same_v<Result, bool>) {
    Mask bits = 0;
    if (dense) {
      for (int lane = 0; lane < warp_size; ++lane) bits |= Mask{function(sources[lane]...)} << lane;
    } else {
      for_each_lane(lanes, [&](int lane) { bits |= Mask{function(sources[lane]...)} << lane; });
    }
    warp.set_predicate(destination, bits, lanes);
  } else {
    // A narrow result is extended as its type says, which `ld` and `cvt` rely on.
    using Element = Stored<Result>;
    Element* row = warp.row<Result>(destination);
    if (!dense) {
      for_each_lane(lanes, [&](int lane) { row[lane] = Element(+function(sources[lane]...)); });
      return;
    }
    std::array<Element, warp_size> results;
    for (int lane = 0; lane < warp_size; ++lane)
      results[lane] = Element(+function(sources[lane]...));
    if (lanes == all_lanes) {
      for (int lane = 0; lane < warp_size; ++lane) row[lane] = results[lane];
      return;
    }
    for (int lane = 0; lane < warp_size; ++lane) {
      const Element fresh = results[lane];
      const Element old = row[lane];
      row[lane] = (lanes >> lane & 1) != 0 ? fresh : old;
    }
  }
}

template <class Function, class Result, class... Arguments, std::size_t... indices>
Handler handler(Result (Function::*)(Arguments...) const, std::index_sequence<indices...>) {
  return [](const Instruction& instruction, Warp& warp, Mask lanes) {
    apply<Function, Result>(warp, instruction.operands[0], lanes,
                            Source<Arguments>(warp, instruction.operands[indices + 1])...);
  };
}

template <class Function, class Result, class... Arguments>
Handler handler(Result (Function::*call)(Arguments...) const) {
  return handler(call, std::index_sequence_for<Arguments...>());
}

}  // namespace lanewise_detail

// The lambda's signature gives the operands' types, with bool for a predicate. It may be called on
// the garbage in inactive lanes, so it must be defined for all values.
template <class Function>
Handler lanewise(Function /*lambda*/) {
  return lanewise_detail::handler(&Function::operator());
}

// Each of these calls `make` with a zero of the C++ type that stands for a PTX type.

template <class Make>
Handler for_width(Type type, Make make) {
  if (type.width == 64) return make(std::uint64_t{});
  return type.width == 32 ? make(std::uint32_t{}) : make(std::uint16_t{});
}

template <class Make>
Handler for_integer(Type type, Make make) {
  if (!type.is_signed()) return for_width(type, make);
  if (type.width == 64) return make(std::int64_t{});
  return type.width == 32 ? make(std::int32_t{}) : make(std::int16_t{});
}

template <class Make>
Handler for_integer_or_byte(Type type, Make make) {
  if (type.width != 8) return for_integer(type, make);
  return type.is_signed() ? make(std::int8_t{}) : make(std::uint8_t{});
}

template <class Make>
Handler for_float(Type type, Make make) {
  return type.width == 64 ? make(double{}) : make(float{});
}

}  // namespace simulator
