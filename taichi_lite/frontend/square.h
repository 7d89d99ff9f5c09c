// Small square matrices of IR values, for the frontend's factorisations.
#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "taichi_lite/frontend/matrix.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {

using ir::Scalar;

struct Rotation {
  Scalar cosine;
  Scalar sine;

  void turn(Scalar& x, Scalar& y) const {
    std::tie(x, y) = std::pair{(cosine * x) + (sine * y), (cosine * y) - (sine * x)};
  }
};

// A square matrix whose entries can be replaced.
struct Square {
  int size = 0;
  std::vector<Scalar> entries;

  Scalar& operator()(int row, int column) { return entries[(row * size) + column]; }
  Scalar operator()(int row, int column) const { return entries[(row * size) + column]; }

  [[nodiscard]] Square identity() const {
    Square result = *this;
    for (int k = 0; k < size * size; ++k) {
      result.entries[k] = entries[0].constant(k % (size + 1) == 0 ? 1 : 0);
    }
    return result;
  }
  [[nodiscard]] Square transposed() const {
    Square result = *this;
    for (int k = 0; k < size * size; ++k) result.entries[k] = (*this)(k % size, k / size);
    return result;
  }
  [[nodiscard]] Square operator*(const Square& right) const {
    Square result = *this;
    for (int k = 0; k < size * size; ++k) {
      Scalar& sum = result.entries[k] = (*this)(k / size, 0) * right(0, k % size);
      for (int n = 1; n < size; ++n) sum = sum + ((*this)(k / size, n) * right(n, k % size));
    }
    return result;
  }
  [[nodiscard]] Square filled(double number) const {
    return {size, std::vector(entries.size(), entries[0].constant(number))};
  }
  [[nodiscard]] Square as(DType type) const {
    Square result = *this;
    for (Scalar& entry : result.entries) entry = entry.as(type);
    return result;
  }
  [[nodiscard]] Square without_derivative() const {
    Square result = *this;
    for (Scalar& entry : result.entries) entry = detached(entry);
    return result;
  }
  void take_derivative_of(const Square& stand_in) {
    for (int k = 0; k < size * size; ++k) {
      entries[k] = with_derivative(entries[k], stand_in.entries[k]);
    }
  }
  [[nodiscard]] Scalar column_product(int p, int q) const {
    Scalar sum = (*this)(0, p) * (*this)(0, q);
    for (int row = 1; row < size; ++row) sum = sum + ((*this)(row, p) * (*this)(row, q));
    return sum;
  }
  void turn_columns(int p, int q, const Rotation& rotation) {
    for (int row = 0; row < size; ++row) rotation.turn((*this)(row, p), (*this)(row, q));
  }
  void turn_rows(int p, int q, const Rotation& rotation) {
    for (int k = 0; k < size; ++k) rotation.turn((*this)(p, k), (*this)(q, k));
  }
  // Negates one of the two, which keeps the determinant.
  void swap_columns_if(Scalar condition, int p, int q) {
    for (int row = 0; row < size; ++row) {
      const Scalar first = (*this)(row, p);
      (*this)(row, p) = select(condition, (*this)(row, q), first);
      (*this)(row, q) = select(condition, -first, (*this)(row, q));
    }
  }
  [[nodiscard]] Tensor tensor(DType type) const {
    return generate(Shape::matrix(size, size), [&](int k) { return entries[k].as(type).value; });
  }
};

}  // namespace taichi_lite::frontend
