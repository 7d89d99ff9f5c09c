// The values that a kernel computes with, and the rule that gives a mixed operation its type.
#pragma once

#include <string>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::frontend {

// A scalar, vector or matrix, unrolled into one IR value for each element in row-major order.
struct Tensor {
  DType dtype = DType::i32;
  Shape shape;
  ir::Values elements;

  static Tensor of(ir::Value scalar) { return {scalar->dtype(), {}, {scalar}}; }

  [[nodiscard]] bool is_scalar() const { return shape.rank == 0; }
  // A scalar stands for every element, which is how it broadcasts.
  [[nodiscard]] ir::Value operator[](int index) const { return elements[is_scalar() ? 0 : index]; }
  [[nodiscard]] ir::Value at(int row, int column) const {
    return elements[(row * shape.columns) + column];
  }
  [[nodiscard]] std::string describe() const { return taichi_lite::describe(dtype, shape); }
};

// Builds a tensor from a function of the flat element index.
template <typename Element>
Tensor generate(Shape shape, const Element& element) {
  Tensor result{.shape = shape};
  result.elements.reserve(shape.count());
  for (int index = 0; index < shape.count(); ++index) result.elements.push_back(element(index));
  result.dtype = result.elements.front()->dtype();
  return result;
}

// A float beats any integer, then the wider type wins, then the unsigned one.
constexpr DType promote(DType left, DType right) {
  if (left == right) return left;
  if (is_float(left) != is_float(right)) return is_float(left) ? left : right;
  if (bit_width(left) != bit_width(right)) return bit_width(left) > bit_width(right) ? left : right;
  // Neither of f16 and bf16 holds the other.
  if (is_float(left)) return DType::f32;
  return is_signed_integer(left) ? right : left;
}

}  // namespace taichi_lite::frontend
