#include "solvers.h"

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/OrderingMethods>
#include <algorithm>
#include <limits>
#include <new>

namespace taichi_lite::sparse {
namespace {

// A restart that leaves more than this share of the residual has met the limit of rounding.
constexpr double least_gain = 0.9;

template <typename Solver>
std::pair<Vector, bool> iterate(const Matrix& matrix, const Vector& right_side, const Vector& guess,
                                Index iterations, double tolerance) {
  Solver solver(matrix);
  const auto residual_of = [&](const Vector& x) { return (right_side - matrix * x).norm(); };
  const double goal = tolerance * right_side.norm();
  // Eigen tests a residual that it updates, which rounding lets drift from the true one. Each
  // further run starts from the true one, and aims lower to leave room for its own drift.
  const auto run = [&](const Vector& start, double aim) {
    solver.setMaxIterations(iterations);
    solver.setTolerance(std::max(aim, std::numeric_limits<double>::epsilon()));
    Vector result = solver.solveWithGuess(right_side, start);
    iterations -= solver.iterations() + 1;  // CG does not count the one that converges
    return result;
  };
  Vector solution = run(guess, tolerance);
  double residual = residual_of(solution);
  while (residual > goal && iterations > 0) {
    Vector refined = run(solution, tolerance / 4);
    const double remaining = residual_of(refined);
    const bool has_stalled = !(remaining < least_gain * residual);
    if (remaining < residual) {
      solution = std::move(refined);
      residual = remaining;
    }
    if (has_stalled) break;
  }
  return {std::move(solution), residual <= goal};
}

}  // namespace

Permutation amd_order(const Matrix& matrix) {
  Permutation old_positions;
  Eigen::AMDOrdering<Index>()(matrix, old_positions);
  return old_positions.inverse();
}

Permutation colamd_order(const Matrix& matrix) {
  Permutation new_positions;
  Eigen::COLAMDOrdering<Index>()(matrix, new_positions);
  return new_positions;
}

Cholesky::Cholesky(const Matrix& pattern) { factors_.analyzePattern(pattern); }

bool Cholesky::factorize(const Matrix& matrix, double scale) {
  factors_.setShift(0, scale);
  factors_.factorize(matrix);
  return factors_.info() == Eigen::Success;
}

Vector Cholesky::pivots() const { return factors_.vectorD(); }

Vector Cholesky::solve(Vector right_side, const Vector& inverse_pivots) const {
  factors_.matrixL().solveInPlace(right_side);
  right_side.array() *= inverse_pivots.array();
  factors_.matrixU().solveInPlace(right_side);
  return right_side;
}

Lu::Lu(const Matrix& pattern) { factors_.analyzePattern(pattern); }

bool Lu::factorize(const Matrix& matrix) {
  factors_.factorize(matrix);
  // SparseLU catches a failed allocation itself, and in one place leaves `info` as it was.
  if (factors_.lastErrorMessage().starts_with("UNABLE TO")) throw std::bad_alloc();
  return factors_.info() == Eigen::Success;
}

Vector Lu::solve(const Vector& right_side) const { return factors_.solve(right_side); }

std::pair<Vector, bool> conjugate_gradient(const Matrix& matrix, const Vector& right_side,
                                           const Vector& guess, Index iterations,
                                           double tolerance) {
  // CG copes with an asymmetry that is below the tolerance, and no more than rounding leaves.
  const double negligible_asymmetry = std::clamp(tolerance, 1e-14, 1e-6);
  if (matrix.isApprox(Matrix(matrix.transpose()), negligible_asymmetry)) {
    using Solver = Eigen::ConjugateGradient<Matrix, Eigen::Lower | Eigen::Upper>;
    return iterate<Solver>(matrix, right_side, guess, iterations, tolerance);
  }
  return iterate<Eigen::BiCGSTAB<Matrix>>(matrix, right_side, guess, iterations, tolerance);
}

}  // namespace taichi_lite::sparse
