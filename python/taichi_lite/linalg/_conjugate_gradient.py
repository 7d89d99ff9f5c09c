"""`SparseCG`, which iterates on the host whatever the backend."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base.dtypes import f64
from taichi_lite._base.public import public
from taichi_lite._runtime import archs
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite.linalg import _arguments, _eigen
from taichi_lite.linalg._matrix import SparseMatrix, square_matrix


@public("taichi_lite.linalg.SparseCG")
class SparseCG:
    """Conjugate gradients for a symmetric, positive definite `A`, or for its lower triangle.

    BiCGSTAB takes their place for a matrix that is not symmetric.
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
        """`x` and whether it converged, for the values that `A`, `b` and `x0` hold now.

        `x` has the type of `A`, unless only f64 can hold one that is within the tolerance.
        """
        given, dtype = square_matrix(self._matrix), self._matrix.dtype
        given.refuse_upper_triangle_alone("SparseCG")
        right_side, guess = self._read_vectors(given.height)
        matrix = given if given.has_upper_triangle() else given.mirrored()
        with np.errstate(all="ignore"):
            # Eigen's sums of squares would overflow or vanish for a very large or small `b`.
            scale = 2.0 ** (np.frexp(np.abs(right_side).max())[1] - 1.0)
            right_side = right_side / scale

            def is_within_tolerance(x: Any) -> bool:
                residual = right_side - _eigen.apply(matrix, x.astype(np.float64) / scale)
                return bool(
                    np.linalg.norm(residual) <= self._tolerance * np.linalg.norm(right_side)
                )

            # The other half of the tolerance is left for rounding to f32.
            goal = self._tolerance if dtype is f64 else self._tolerance / 2
            solution, reached_goal = _eigen.conjugate_gradient(
                matrix, right_side, guess / scale, self._iterations, goal
            )
            solution = solution * scale
            if not np.isfinite(solution).all():
                solution, reached_goal = guess, False
            converged = reached_goal or is_within_tolerance(solution)
            if converged and not is_within_tolerance(solution.astype(dtype.numpy)):
                dtype = f64
            elif not converged and not np.isfinite(solution.astype(dtype.numpy)).all():
                solution = guess
        if not converged:
            message = f"SparseCG did not converge within {self._iterations} iterations"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        # Taichi gives a NumPy array on the CPU, even for an ndarray.
        kind = self._right_side
        if isinstance(kind, Ndarray) and _runtime.current().options.arch is archs.cpu:
            kind = None
        return _arguments.vector_like(kind, solution, dtype), converged
