// Factorisations of small matrices. None branches on data, so all of them vectorise.
#pragma once

#include <array>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// Each casts its operands to the float `type`, and follows Taichi's choices of sign and order.

// U, S and V, where A = U S V^T and the diagonal of S falls in magnitude. V is a rotation. If A
// reflects, so does U for 2 rows; for 3 rows U stays a rotation and the last of S is negative.
std::array<Tensor, 3> svd(Tracer& tracer, const Tensor& matrix, DType type);

// U V^T and V S V^T of the above, whose product is A.
std::array<Tensor, 2> polar_decompose(Tracer& tracer, const Tensor& matrix, DType type);

// The eigenvalues, falling for 2 rows and rising for 3, and orthonormal eigenvectors as columns.
std::array<Tensor, 2> symmetric_eigen(Tracer& tracer, const Tensor& matrix, DType type);

// For 2 rows: a matrix with one complex eigenvalue in each row, and a 4 by 2 matrix with one unit
// eigenvector in each column, as real and imaginary parts in turn.
std::array<Tensor, 2> eigen(Tracer& tracer, const Tensor& matrix, DType type);

// The x for which A x = b, by elimination with row pivoting.
Tensor solve(Tracer& tracer, const Tensor& matrix, const Tensor& right_side, DType type);

}  // namespace taichi_lite::frontend
