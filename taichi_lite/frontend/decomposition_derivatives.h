// The derivatives of a matrix's factors. Jacobi's rotations have no useful derivative where values
// coincide, as they do in the identity, so these come from first-order perturbation theory.
#pragma once

#include <array>
#include <vector>

#include "taichi_lite/frontend/square.h"

namespace taichi_lite::frontend {

// The values fall in magnitude, and only the last may be negative.
struct Singular {
  Square u;
  std::vector<Scalar> values;
  Square v;
};

// Each takes factors that were computed without a derivative, and leaves their values as they are.

// Gives U, S and V.
std::array<Square, 3> with_singular_derivatives(const Singular& factors, const Square& matrix);

void add_polar_derivatives(Square& orthogonal, Square& symmetric, const Singular& factors,
                           const Square& matrix);

// The values fall for 2 rows and rise for 3.
void add_eigen_derivatives(std::vector<Scalar>& values, Square& vectors, const Square& matrix);

}  // namespace taichi_lite::frontend
