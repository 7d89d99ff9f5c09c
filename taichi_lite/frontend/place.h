// What can be assigned to: variables, elements of fields and arrays, and parts of either.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

struct Place {
  DType dtype = DType::i32;
  Shape shape;
  int target = 0;                   // the variable or the buffer
  ir::Value declaration = nullptr;  // of a variable, which lives as long as this is visible
  ir::Values indices;               // into a buffer
  ir::Values components;            // for each element, its i32 position in the target
  int location = 0;                 // where a buffer was subscripted, for bounds checks to show

  [[nodiscard]] bool is_variable() const { return declaration != nullptr; }
};

// A new variable that holds a copy of the value.
Place declare(Tracer& tracer, std::string name, const Tensor& initial);
// The same for an inlined function's parameter, in which a literal keeps its digits.
Place declare_parameter(Tracer& tracer, std::string name, const Tensor& argument);

// One scalar for each of `rank` axes. `kind` names what is indexed, as in "a 2-D field takes...".
ir::Values flatten_indices(Tracer& tracer, std::span<const Tensor> indices, std::string_view kind,
                           int rank);

// One element of a buffer. A vector among the indices stands for its entries.
Place element(Tracer& tracer, int buffer, std::span<const Tensor> indices);

// One axis of a subscript of a vector or matrix: a scalar, which drops the axis, or a list of
// positions, as a slice or a swizzle gives.
using Selector = std::variant<Tensor, std::vector<int>>;

Place subscript(Tracer& tracer, const Place& place, std::span<const Selector> selectors);
Tensor subscript(Tracer& tracer, const Tensor& value, std::span<const Selector> selectors);

// The u64 address of one component of a field's element.
Tensor address(Tracer& tracer, const ir::Buffer::Component& component,
               std::span<const std::int64_t> origin, std::span<const Tensor> indices);

Tensor load(Tracer& tracer, const Place& place);
// Casts the value to the place's type, with a warning if that may lose precision.
void store(Tracer& tracer, const Place& place, const Tensor& value);

enum class Atomic : std::uint8_t { add, sub, mul, min, max, bit_and, bit_or, bit_xor, exchange };

// By the end of its function's name, such as "add" or "xor".
std::optional<Atomic> atomic_named(std::string_view name);

// Both update each element on its own, cast their operands to its type and give its old value.
Tensor atomic(Tracer& tracer, Atomic op, const Place& place, const Tensor& operand);
Tensor compare_exchange(Tracer& tracer, const Place& place, const Tensor& expected,
                        const Tensor& desired);

}  // namespace taichi_lite::frontend
