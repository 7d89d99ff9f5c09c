#include "solvers.h"

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/OrderingMethods>
#include <new>

namespace taichi_lite::sparse {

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
  Eigen::ConjugateGradient<Matrix, Eigen::Lower | Eigen::Upper> solver(matrix);
  solver.setMaxIterations(iterations).setTolerance(tolerance);
  Vector solution = solver.solveWithGuess(right_side, guess);
  return {std::move(solution), solver.info() == Eigen::Success};
}

}  // namespace taichi_lite::sparse
