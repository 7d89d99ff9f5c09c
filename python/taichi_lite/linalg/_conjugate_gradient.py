"""`SparseCG`, which iterates on the host whatever the backend."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from taichi_lite import _archs, _runtime
from taichi_lite._ndarray import Ndarray
from taichi_lite.linalg import _arguments, _eigen
from taichi_lite.linalg._matrix import SparseMatrix, square_matrix

# Eigen tests a residual that it updates, which rounding lets fall below the true one.
_ROUNDING_ALLOWANCE = 1e-8


class SparseCG:
    """Conjugate gradients for a positive definite `A`, of which it reads the lower triangle.

    As in Taichi, and despite its name, `atol` is relative: it bounds `|b - A @ x| / |b|`.
    """

    def __init__(
        self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6
    ) -> None:
        self._matrix, self._right_side, self._guess = A, b, x0
        self._iterations = _arguments.count("max_iter", max_iter)
        self._tolerance = _arguments.tolerance("atol", atol)
        self._read_vectors(square_matrix(A).height)

    def _read_vectors(self, length: int) -> tuple[Any, Any]:
        guess = np.zeros(length) if self._guess is None else self._guess
        right_side = _arguments.read_vector("b", self._right_side, length)
        return right_side, _arguments.read_vector("x0", guess, length)

    def solve(self) -> tuple[Any, bool]:
        """`x` and whether it converged, for the values that `A`, `b` and `x0` hold now."""
        given = square_matrix(self._matrix)
        right_side, guess = self._read_vectors(given.height)
        if given.contradicts_lower_triangle():
            message = "the matrix is not symmetric, and SparseCG reads only its lower triangle"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        matrix = given.mirrored()
        with np.errstate(all="ignore"):
            # Eigen's sums of squares would overflow or vanish for a very large or small `b`.
            scale = 2.0 ** (np.frexp(np.abs(right_side).max())[1] - 1.0)
            right_side = right_side / scale
            solution, converged = _eigen.conjugate_gradient(
                matrix, right_side, guess / scale, self._iterations, self._tolerance
            )
            residual = np.linalg.norm(right_side - _eigen.apply(matrix, solution))
            limit = (self._tolerance + _ROUNDING_ALLOWANCE) * np.linalg.norm(right_side)
            converged = converged and bool(residual <= limit)
            solution = solution * scale
        if not np.isfinite(solution).all():
            solution, converged = guess.copy(), False
        if not converged:
            message = f"SparseCG did not converge within {self._iterations} iterations"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        # Taichi gives a NumPy array on the CPU, even for an ndarray.
        kind = self._right_side
        if isinstance(kind, Ndarray) and _runtime.current().options.arch is _archs.cpu:
            kind = None
        return _arguments.vector_like(kind, solution, self._matrix.dtype), converged
