// In the factors' own axes the matrix changes by P, and each pair of axes turns by a part of P over
// a gap between values. Where a gap closes, the factors alone have no derivative. So each comes in
// two versions, between which `passes/separate_spectra.h` chooses. The plain one does not turn
// across a gap that is lost in rounding. The separated one is in f64, and its gaps never close.
#include "taichi_lite/frontend/decomposition_derivatives.h"

#include <algorithm>
#include <utility>

namespace taichi_lite::frontend {
namespace {

using ir::Op;

bool is_double(Scalar x) { return x.value->dtype() == DType::f64; }

// Of values that are in order.
Scalar largest_magnitude(const std::vector<Scalar>& values) {
  return max(abs(values.front()), abs(values.back()));
}

// The widest gap between values of this size that the plain version counts as closed.
Scalar closed_gap(const std::vector<Scalar>& values) {
  return largest_magnitude(values) * (is_double(values[0]) ? 1e-9 : 1e-4);
}

struct Turn {
  Scalar angle;
  Scalar rest;  // what no turn accounts for, because the gap is closed
};

Turn turn_across(Scalar change, Scalar gap, Scalar closed_gap) {
  const Scalar open = closed_gap < abs(gap);
  const Scalar zero = gap.constant(0);
  return {change * select(open, 1.0 / gap, zero), select(open, zero, change)};
}

Scalar symmetric_part(const Square& p, int i, int j) { return (p(i, j) + p(j, i)) * 0.5; }
Scalar skew_part(const Square& p, int i, int j) { return (p(i, j) - p(j, i)) * 0.5; }

void set_turn(Square& skew, int i, int j, Scalar angle) {
  skew(i, j) = angle;
  skew(j, i) = -angle;
}

// U and V turn in opposite senses for the symmetric part of P, and in the same sense for the rest.
std::array<Square, 3> perturb_singular(Singular factors, Square p, Scalar closed_gap) {
  auto& [u, values, v] = factors;
  Square left = p.filled(0);
  Square right = left;
  Square diagonal = left;
  for (int i = 0; i < p.size; ++i) {
    diagonal(i, i) = values[i];
    for (int j = i + 1; j < p.size; ++j) {
      const Turn shear = turn_across(symmetric_part(p, i, j), values[j] - values[i], closed_gap);
      const Turn spin = turn_across(skew_part(p, i, j), values[j] + values[i], closed_gap);
      set_turn(left, i, j, shear.angle + spin.angle);
      set_turn(right, i, j, shear.angle - spin.angle);
      // This keeps the derivative of U S V^T exact.
      p(i, j) = shear.rest + spin.rest;
      p(j, i) = shear.rest - spin.rest;
    }
  }
  u.take_derivative_of(u * left);
  diagonal.take_derivative_of(p);
  v.take_derivative_of(v * right);
  return {u, diagonal, v};
}

void perturb_eigen(std::vector<Scalar>& values, Square& vectors, const Square& p,
                   Scalar closed_gap) {
  Square turns = p.filled(0);
  for (int i = 0; i < p.size; ++i) {
    for (int j = i + 1; j < p.size; ++j) {
      const Scalar gap = values[j] - values[i];
      set_turn(turns, i, j, turn_across(symmetric_part(p, i, j), gap, closed_gap).angle);
    }
  }
  vectors.take_derivative_of(vectors * turns);
  for (int k = 0; k < p.size; ++k) values[k] = with_derivative(values[k], p(k, k));
}

// In f64, and orthogonal to that precision by a step of Newton's method. A formula that relies on
// orthogonality would otherwise divide the rounding of f32 by a gap.
Square widened(const Square& rotation) {
  if (is_double(rotation(0, 0))) return rotation;
  const Square wide = rotation.as(DType::f64);
  Square correction = wide;
  for (int i = 0; i < wide.size; ++i) {
    for (int j = i; j < wide.size; ++j) {
      const Scalar half = wide.column_product(i, j) * -0.5;
      correction(i, j) = correction(j, i) = i == j ? half + 1.5 : half;
    }
  }
  return wide * correction;
}

// How far apart two values of this size must be. Too wide a gap moves a function on the values' own
// scale, such as log; too narrow a one is lost in the rounding of a function on the scale of 1 or
// of the largest value, such as exp. The geometric mean of the two scales errs equally both ways.
Scalar least_gap(Scalar size, Scalar largest) {
  const Scalar one = size.constant(1);
  // A value this small is the rounding of a zero, and says nothing of the scale.
  size = select(largest * 1e-10 < size, size, select(0 < largest, largest, one));
  // About the square roots of the precisions of f64 and f32.
  const Scalar fraction = size.constant(1e-8).apply(Op::least_gap, size.constant(3e-4));
  return (fraction * sqrt(size) * sqrt(max(largest, one))).apply(Op::min, size * 1e-3);
}

enum class Order : bool { rising, falling };

// In f64, with each value raised as far as it must be to clear the one below it. Singular values
// clear its magnitude, since their sums are gaps too.
std::vector<Scalar> separated(std::vector<Scalar> values, Order order, bool by_magnitude) {
  for (Scalar& value : values) value = value.as(DType::f64);
  if (order == Order::falling) std::ranges::reverse(values);
  const Scalar largest = largest_magnitude(values);
  std::vector<Scalar> apart = values;
  for (std::size_t k = 1; k < values.size(); ++k) {
    const Scalar below = by_magnitude ? abs(apart[k - 1]) : apart[k - 1];
    const Scalar size = max(abs(values[k - 1]), abs(values[k]));
    apart[k] = max(values[k], below + least_gap(size, largest));
  }
  if (order == Order::falling) std::ranges::reverse(apart);
  return apart;
}

// Whether the plain version counts any gap as closed.
Scalar has_ties(const std::vector<Scalar>& values, bool by_magnitude) {
  const auto is_closed = [&](std::size_t k) {
    const Scalar gap = values[k - 1] - (by_magnitude ? abs(values[k]) : values[k]);
    return abs(gap).apply(Op::less_equal, closed_gap(values));
  };
  return is_closed(1) | is_closed(values.size() - 1);
}

void join_vectors(Square& plain, const Square& separated) {
  for (std::size_t k = 0; k < plain.entries.size(); ++k)
    plain.entries[k] = plain.entries[k].apply(Op::spectral_vector, separated.entries[k]);
}

void join_values(std::vector<Scalar>& plain, const std::vector<Scalar>& separated, Scalar ties) {
  for (std::size_t k = 0; k < plain.size(); ++k) {
    plain[k].value = ties.builder->arithmetic(Op::spectral_value, plain[k].value->dtype(),
                                              {plain[k].value, separated[k].value, ties.value});
  }
}

}  // namespace

std::array<Square, 3> with_singular_derivatives(const Singular& factors, const Square& matrix) {
  const auto& [u, values, v] = factors;
  const Square p = u.transposed() * matrix * v;
  std::array plain = perturb_singular(factors, p, closed_gap(values));
  const Singular apart{widened(u), separated(values, Order::falling, true), widened(v)};
  const std::array wide = perturb_singular(apart, p.as(DType::f64), apart.values[0].constant(0));
  join_vectors(plain[0], wide[0]);
  join_values(plain[1].entries, wide[1].entries, has_ties(values, true));
  join_vectors(plain[2], wide[2]);
  return plain;
}

// Only sums of values divide here, so equal values need no care.
void add_polar_derivatives(Square& orthogonal, Square& symmetric, const Singular& factors,
                           const Square& matrix) {
  const auto& [u, values, v] = factors;
  const Scalar rounding = values[0] * (is_double(values[0]) ? 2e-15 : 1e-6);
  Square p = u.transposed() * matrix * v;
  Square turns = p.filled(0);
  for (int i = 0; i < p.size; ++i) {
    for (int j = i + 1; j < p.size; ++j) {
      const Scalar angle = turn_across(p(i, j) - p(j, i), values[i] + values[j], rounding).angle;
      set_turn(turns, i, j, angle);
      p(i, j) = p(i, j) - (angle * values[j]);
      p(j, i) = p(j, i) + (angle * values[i]);
    }
  }
  orthogonal.take_derivative_of(u * turns * v.transposed());
  symmetric.take_derivative_of(v * p * v.transposed());
}

void add_eigen_derivatives(std::vector<Scalar>& values, Square& vectors, const Square& matrix) {
  const Square p = vectors.transposed() * matrix * vectors;
  std::vector apart = separated(values, p.size == 2 ? Order::falling : Order::rising, false);
  Square wide = widened(vectors);
  perturb_eigen(apart, wide, p.as(DType::f64), apart[0].constant(0));
  perturb_eigen(values, vectors, p, closed_gap(values));
  join_values(values, apart, has_ties(values, false));
  join_vectors(vectors, wide);
}

}  // namespace taichi_lite::frontend
