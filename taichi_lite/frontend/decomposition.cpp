#include "taichi_lite/frontend/decomposition.h"

#include <functional>
#include <initializer_list>
#include <tuple>
#include <utility>
#include <vector>

#include "taichi_lite/frontend/decomposition_derivatives.h"
#include "taichi_lite/frontend/matrix.h"
#include "taichi_lite/frontend/square.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Scalar;

void swap_if(Scalar condition, Scalar& a, Scalar& b) {
  std::tie(a, b) = std::pair{select(condition, b, a), select(condition, a, b)};
}

// Negligible beside 1, yet its square is a normal number.
double tiny(Scalar like) { return like.value->dtype() == DType::f64 ? 1e-150 : 1e-18; }

// Halves are factorised in f32.
Square read(Tracer& tracer, const Tensor& matrix, DType type) {
  if (!is_float(type)) {
    throw Error(ErrorKind::type,
                concatenate("a factorisation needs a float type, not ", name(type)));
  }
  Square result{matrix.shape.rows, {}};
  for (const ir::Value entry : cast(tracer, matrix, promote(type, DType::f32)).elements) {
    result.entries.push_back({&tracer.builder(), entry});
  }
  return result;
}

// Without fast math, since reassociation could move the factor past the squares it protects.
void rescale(std::vector<Scalar>& values, Scalar scale) {
  ir::GraphBuilder& builder = *scale.builder;
  const bool fast = builder.fast_math();
  builder.set_fast_math(false);
  for (Scalar& value : values) value = value * scale;
  builder.set_fast_math(fast);
}

// Divides by a power of two, exactly, so that squares neither overflow nor vanish. Gives it.
Scalar normalise(Square& matrix) {
  Scalar largest = abs(matrix.entries[0]);
  for (const Scalar& entry : matrix.entries) largest = max(largest, abs(entry));
  largest = detached(largest);
  ir::GraphBuilder& builder = *largest.builder;
  const DType type = largest.value->dtype();
  const int fraction_bits = type == DType::f64 ? 52 : 23;
  const int bias = type == DType::f64 ? 1023 : 127;
  const Scalar bits{&builder, builder.bit_cast(largest.value, signed_integer(bit_width(type)))};
  const Scalar exponent =
      max(bits >> fraction_bits, bits.constant(1)).apply(Op::min, bits.constant((2 * bias) - 1));
  const auto power = [&](Scalar biased) {
    return Scalar{&builder, builder.bit_cast((biased << fraction_bits).value, type)};
  };
  rescale(matrix.entries, power(bits.constant(2 * bias) - exponent));
  return power(exponent);
}

// The rotation that takes (x, y) to (its length, 0).
Rotation aligning(Scalar x, Scalar y) {
  const Scalar square = (x * x) + (y * y);
  const Scalar negligible = square < tiny(x) * tiny(x);
  const Scalar scale = 1.0 / sqrt(square);
  return {select(negligible, x.constant(1), x * scale),
          select(negligible, x.constant(0), y * scale)};
}

// The tangent of the smaller angle that makes [[pp, pq], [pq, qq]] diagonal.
Scalar jacobi_tangent(Scalar pp, Scalar pq, Scalar qq) {
  const Scalar gap = pp - qq;
  const Scalar twice = pq * 2;
  const Scalar sum = abs(gap) + sqrt((gap * gap) + (twice * twice));
  return select(gap < 0, -twice, twice) / max(sum, sum.constant(tiny(sum)));
}

Rotation with_tangent(Scalar tangent) {
  const Scalar cosine = 1.0 / sqrt((tangent * tangent) + 1);
  return {cosine, cosine * tangent};
}

// Applies `rotate(p, q)` to each pair of axes until Jacobi's method has converged. It does so
// quadratically, so a fixed count serves every matrix and keeps the lanes together.
void sweep(Square& first, Square& second, const std::function<void(int, int)>& rotate) {
  if (first.size == 2) return rotate(0, 1);
  ir::GraphBuilder& builder = *first.entries[0].builder;
  const auto pack = [&](Scalar sweeps_left) {
    ir::Values state{sweeps_left.value};
    for (const Square* matrix : {&first, &second}) {
      for (const Scalar& entry : matrix->entries) state.push_back(entry.value);
    }
    return state;
  };
  const auto unpack = [&](const ir::Values& state) {
    auto next = state.begin() + 1;
    for (Square* matrix : {&first, &second}) {
      for (Scalar& entry : matrix->entries) entry.value = *next++;
    }
  };
  const int sweeps = first.entries[0].value->dtype() == DType::f64 ? 5 : 4;
  const Scalar count{&builder, builder.integer(DType::i32, sweeps)};
  unpack(builder.loop(pack(count), [&](const ir::Values& state) {
    const Scalar left{&builder, state[0]};
    builder.exit_if((left < 1).value, state);
    unpack(state);
    rotate(0, 1);
    rotate(0, 2);
    rotate(1, 2);
    return pack(left - 1);
  }));
}

// Makes a symmetric matrix diagonal, and gives the rotation that does so.
Square diagonalise(Square& matrix) {
  Square vectors = matrix.identity();
  sweep(matrix, vectors, [&](int p, int q) {
    const Scalar tangent = jacobi_tangent(matrix(p, p), matrix(p, q), matrix(q, q));
    const Rotation rotation = with_tangent(tangent);
    const Scalar shift = tangent * matrix(p, q);
    matrix(p, p) = matrix(p, p) + shift;
    matrix(q, q) = matrix(q, q) - shift;
    matrix(p, q) = matrix(q, p) = shift.constant(0);
    if (const int r = 3 - p - q; r < matrix.size) {
      rotation.turn(matrix(r, p), matrix(r, q));
      matrix(p, r) = matrix(r, p);
      matrix(q, r) = matrix(r, q);
    }
    vectors.turn_columns(p, q, rotation);
  });
  return vectors;
}

// Orders the keys and, with them, the columns of the matrices.
void sort_columns(std::vector<Scalar>& keys, bool falling,
                  std::initializer_list<Square*> matrices) {
  const int size = static_cast<int>(keys.size());
  for (int p = 0; p < size; ++p) {
    for (int q = p + 1; q < size; ++q) {
      const Scalar misplaced = falling ? keys[p] < keys[q] : keys[q] < keys[p];
      swap_if(misplaced, keys[p], keys[q]);
      for (Square* matrix : matrices) matrix->swap_columns_if(misplaced, p, q);
    }
  }
}

// Gives the orthogonal factor of a matrix of 2 rows, and leaves the symmetric one in its place.
Square take_orthogonal_factor(Square& a) {
  const Scalar one = a(0, 0).constant(1);
  const Scalar sign = select((a(0, 0) * a(1, 1)) < (a(0, 1) * a(1, 0)), -one, one);
  const auto [c, s] = aligning(a(0, 0) + (sign * a(1, 1)), a(1, 0) - (sign * a(0, 1)));
  const Scalar shear = (c * a(0, 1)) + (s * a(1, 1));
  a.entries = {(c * a(0, 0)) + (s * a(1, 0)), shear, shear, sign * ((c * a(1, 1)) - (s * a(0, 1)))};
  return {2, {c, -(sign * s), s, sign * c}};
}

Singular factorise_two(Square a) {
  const Square orthogonal = take_orthogonal_factor(a);
  Square v = diagonalise(a);
  std::vector values = {abs(a(0, 0)), abs(a(1, 1))};
  sort_columns(values, true, {&v});
  Square u = orthogonal;
  u.turn_columns(0, 1, {v(0, 0), v(1, 0)});
  return {u, values, v};
}

// One-sided Jacobi makes the columns orthogonal without forming A^T A, which would lose the small
// singular values. Givens rotations then find U even where some columns vanish.
Singular factorise_three(Square a) {
  Square v = a.identity();
  sweep(a, v, [&](int p, int q) {
    const Scalar pp = a.column_product(p, p);
    const Scalar qq = a.column_product(q, q);
    const Rotation rotation = with_tangent(jacobi_tangent(pp, a.column_product(p, q), qq));
    a.turn_columns(p, q, rotation);
    v.turn_columns(p, q, rotation);
  });
  std::vector lengths = {a.column_product(0, 0), a.column_product(1, 1), a.column_product(2, 2)};
  sort_columns(lengths, true, {&a, &v});
  Square u = a.identity();
  for (const auto& [p, q] : {std::pair{0, 1}, std::pair{0, 2}, std::pair{1, 2}}) {
    const Rotation rotation = aligning(a(p, p), a(q, p));
    a.turn_rows(p, q, rotation);
    u.turn_columns(p, q, rotation);
  }
  return {u, {a(0, 0), a(1, 1), a(2, 2)}, v};
}

Tensor tensor_of(const std::vector<Scalar>& entries, Shape shape, DType type) {
  return generate(shape, [&](int k) { return entries[k].as(type).value; });
}

}  // namespace

std::array<Tensor, 3> svd(Tracer& tracer, const Tensor& matrix, DType type) {
  require_square("svd", matrix, 2, 3);
  const Square whole = read(tracer, matrix, type);
  Square a = whole.without_derivative();
  const Scalar scale = normalise(a);
  Singular factors = (a.size == 2 ? factorise_two : factorise_three)(a);
  rescale(factors.values, scale);
  const auto [u, s, v] = with_singular_derivatives(factors, whole);
  return {u.tensor(type), s.tensor(type), v.tensor(type)};
}

std::array<Tensor, 2> polar_decompose(Tracer& tracer, const Tensor& matrix, DType type) {
  require_square("polar_decompose", matrix, 2, 3);
  const Square whole = read(tracer, matrix, type);
  Square a = whole;
  const Scalar scale = normalise(a);
  if (a.size == 2) {
    const Square orthogonal = take_orthogonal_factor(a);
    rescale(a.entries, scale);
    return {orthogonal.tensor(type), a.tensor(type)};
  }
  Singular factors = factorise_three(a.without_derivative());
  const auto& [u, s, v] = factors;
  Square orthogonal = a;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      orthogonal(i, j) = (u(i, 0) * v(j, 0)) + (u(i, 1) * v(j, 1)) + (u(i, 2) * v(j, 2));
      if (j < i) continue;
      a(i, j) = a(j, i) =
          (v(i, 0) * s[0] * v(j, 0)) + (v(i, 1) * s[1] * v(j, 1)) + (v(i, 2) * s[2] * v(j, 2));
    }
  }
  rescale(a.entries, scale);
  rescale(factors.values, scale);
  add_polar_derivatives(orthogonal, a, factors, whole);
  return {orthogonal.tensor(type), a.tensor(type)};
}

std::array<Tensor, 2> symmetric_eigen(Tracer& tracer, const Tensor& matrix, DType type) {
  require_square("sym_eig", matrix, 2, 3);
  const Square whole = read(tracer, matrix, type);
  Square a = whole.without_derivative();
  const Scalar scale = normalise(a);
  Square vectors = diagonalise(a);
  std::vector<Scalar> values;
  values.reserve(a.size);
  for (int k = 0; k < a.size; ++k) values.push_back(a(k, k));
  sort_columns(values, a.size == 2, {&vectors});
  rescale(values, scale);
  add_eigen_derivatives(values, vectors, whole);
  return {tensor_of(values, Shape::vector(a.size), type), vectors.tensor(type)};
}

std::array<Tensor, 2> eigen(Tracer& tracer, const Tensor& matrix, DType type) {
  require_square("eig", matrix, 2, 2);
  Square a = read(tracer, matrix, type);
  const Scalar scale = normalise(a);
  const Scalar zero = scale.constant(0);
  const Scalar mean = (a(0, 0) + a(1, 1)) * 0.5;
  const Scalar gap = (a(0, 0) - a(1, 1)) * 0.5;
  const Scalar discriminant = (gap * gap) + (a(0, 1) * a(1, 0));
  const Scalar root = sqrt(abs(discriminant));

  std::vector<Scalar> values;
  std::vector<Scalar> vectors(8);
  for (int k = 0; k < 2; ++k) {
    const Scalar signed_root = k == 0 ? root : -root;
    const Scalar real = select(discriminant < 0, zero, signed_root);
    const Scalar imaginary = select(discriminant < 0, signed_root, zero);
    values.insert(values.end(), {mean + real, imaginary});
    // Each row of A - value gives an eigenvector. The longer is the more accurate, and both
    // vanish only for a multiple of the identity.
    const std::array from_second = {gap + real, imaginary, a(1, 0), zero};
    const std::array from_first = {a(0, 1), zero, real - gap, imaginary};
    const auto square = [](const std::array<Scalar, 4>& v) {
      return (v[0] * v[0]) + (v[1] * v[1]) + (v[2] * v[2]) + (v[3] * v[3]);
    };
    const Scalar use_first = square(from_second) < square(from_first);
    const Scalar longest = select(use_first, square(from_first), square(from_second));
    for (int row = 0; row < 4; ++row) {
      const Scalar entry = select(use_first, from_first[row], from_second[row]) / sqrt(longest);
      const Scalar axis = zero.constant(row == 2 * k ? 1 : 0);
      vectors[(2 * row) + k] = select(longest < tiny(zero) * tiny(zero), axis, entry);
    }
  }
  rescale(values, scale);
  return {tensor_of(values, Shape::matrix(2, 2), type),
          tensor_of(vectors, Shape::matrix(4, 2), type)};
}

Tensor solve(Tracer& tracer, const Tensor& matrix, const Tensor& right_side, DType type) {
  require_square("solve", matrix, 1, 16);
  const int size = matrix.shape.rows;
  if (right_side.is_scalar() || right_side.shape.rows != size || right_side.shape.columns != 1) {
    throw Error(ErrorKind::type, concatenate("solve needs a vector of ", size, " entries, not ",
                                             right_side.describe()));
  }
  Square a = read(tracer, matrix, type);
  std::vector<Scalar> x = read(tracer, right_side, type).entries;
  for (int pivot = 0; pivot < size; ++pivot) {
    for (int row = pivot + 1; row < size; ++row) {
      const Scalar larger = abs(a(pivot, pivot)) < abs(a(row, pivot));
      for (int k = pivot; k < size; ++k) swap_if(larger, a(pivot, k), a(row, k));
      swap_if(larger, x[pivot], x[row]);
    }
    for (int row = pivot + 1; row < size; ++row) {
      const Scalar factor = a(row, pivot) / a(pivot, pivot);
      for (int k = pivot + 1; k < size; ++k) a(row, k) = a(row, k) - (factor * a(pivot, k));
      x[row] = x[row] - (factor * x[pivot]);
    }
  }
  for (int row = size - 1; row >= 0; --row) {
    for (int k = row + 1; k < size; ++k) x[row] = x[row] - (a(row, k) * x[k]);
    x[row] = x[row] / a(row, row);
  }
  return tensor_of(x, Shape::vector(size), type);
}

}  // namespace taichi_lite::frontend
