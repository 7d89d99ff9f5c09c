// Literals, casts and elementwise operations, with their typing rules. Only scalars broadcast.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

enum class Unary : std::uint8_t {
  neg,
  abs,
  bit_not,
  logical_not,
  popcount,
  count_leading_zeros,
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  exp,
  log,
  log2,
  sin,
  cos,
  tan,
  asin,
  acos,
  tanh,
};

enum class Binary : std::uint8_t {
  add,
  sub,
  mul,
  true_div,
  floor_div,
  floor_mod,
  raw_div,
  raw_mod,
  pow,
  min,
  max,
  atan2,
  with_derivative,  // the left operand, with the derivative of the right one
  bit_and,
  bit_or,
  bit_xor,
  logical_and,  // of both operands' truth; nothing is skipped
  logical_or,
  shift_left,
  shift_right,
  shift_right_logical,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
};

// By the symbol or function name that errors show, such as "sqrt", "+" or "raw_mod".
std::optional<Unary> unary_named(std::string_view name);
std::optional<Binary> binary_named(std::string_view name);

// Each throws unless the type holds the value.
Tensor signed_literal(Tracer& tracer, DType type, std::int64_t value);
Tensor unsigned_literal(Tracer& tracer, DType type, std::uint64_t value);
Tensor real_literal(Tracer& tracer, DType type, double value);

Tensor cast(Tracer& tracer, const Tensor& value, DType type);
// A cast that the program spells out, after which a literal has only the digits of that type.
Tensor explicit_cast(Tracer& tracer, const Tensor& value, DType type);
Tensor bit_cast(Tracer& tracer, const Tensor& value, DType type);

Tensor unary(Tracer& tracer, Unary op, const Tensor& operand);
Tensor binary(Tracer& tracer, Binary op, const Tensor& left, const Tensor& right);
// Elementwise; both choices are computed.
Tensor select(Tracer& tracer, const Tensor& condition, const Tensor& if_true,
              const Tensor& if_false);

// The u1 that an integer scalar stands for in an `if`, a `while` or an `assert`.
ir::Value truth(Tracer& tracer, const Tensor& condition);

}  // namespace taichi_lite::frontend
