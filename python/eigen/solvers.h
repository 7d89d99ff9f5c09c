// Eigen's sparse solvers, each instantiated once: for doubles, on a matrix that is already in a
// fill-reducing order. They trust their arguments, which taichi_lite.linalg has checked.

#pragma once

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <cstdint>
#include <utility>

namespace taichi_lite::sparse {

// A factor may have more than 2^31 entries, and Eigen does not check for overflow.
using Index = std::int64_t;
using Matrix = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;
using Vector = Eigen::VectorXd;
using Permutation = Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, Index>;

// Each gives the new position of every column.
Permutation amd_order(const Matrix& matrix);
Permutation colamd_order(const Matrix& matrix);

// L D L^T of a symmetric matrix.
class Cholesky {
 public:
  explicit Cholesky(const Matrix& pattern);

  // Multiplies the diagonal by `scale` first. False if a pivot is exactly zero.
  bool factorize(const Matrix& matrix, double scale);
  [[nodiscard]] Vector pivots() const;
  // Uses these in place of 1 / D, so that a zero drops an equation that depends on the others.
  [[nodiscard]] Vector solve(Vector right_side, const Vector& inverse_pivots) const;

 private:
  Eigen::SimplicialLDLT<Matrix, Eigen::Upper, Eigen::NaturalOrdering<Index>> factors_;
};

// Supernodal L U with row pivoting. No column may be empty.
class Lu {
 public:
  explicit Lu(const Matrix& pattern);

  // False if a pivot is exactly zero.
  bool factorize(const Matrix& matrix);
  [[nodiscard]] Vector solve(const Vector& right_side) const;

 private:
  // With NaturalOrdering's empty permutation, SparseLU reorders its elimination tree and leaves
  // the columns behind.
  struct IdentityOrdering {
    void operator()(const Matrix& matrix, Permutation& order) const {
      order.setIdentity(matrix.cols());
    }
  };

  Eigen::SparseLU<Matrix, IdentityOrdering> factors_;
};

// With a diagonal preconditioner, and as BiCGSTAB for a matrix that is not symmetric. Gives the
// last iterate, and whether its true residual is within `tolerance` times the right side.
std::pair<Vector, bool> conjugate_gradient(const Matrix& matrix, const Vector& right_side,
                                           const Vector& guess, Index iterations, double tolerance);

}  // namespace taichi_lite::sparse
