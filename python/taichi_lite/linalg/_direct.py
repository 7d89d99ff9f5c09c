"""`SparseSolver`, which factors on the host whatever the backend."""

from __future__ import annotations

import copy
import threading
import warnings
from typing import Any

from taichi_lite._base.dtypes import f32
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.pickling import Reduced, rebuilds, reduced
from taichi_lite.linalg import _arguments
from taichi_lite.linalg._factorization import SINGULAR, Factorization
from taichi_lite.linalg._matrix import SparseMatrix, square_matrix


class SparseSolver:
    """Solves `A @ x = b` by factoring `A` in f64. `dtype` is the type of the solutions.

    "LLT" is for a positive definite matrix and "LDLT" for a symmetric one; the lower triangle
    alone will do. "LU" is for any, and takes their place for a matrix that is not symmetric.
    `ordering` is "AMD" or "COLAMD".
    """

    def __init__(self, dtype: Any = f32, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        self.dtype = _arguments.real_type(dtype)
        self._solver_type = _arguments.choice("solver_type", solver_type, "LLT", "LDLT", "LU")
        self._ordering = _arguments.choice("ordering", ordering, "AMD", "COLAMD")
        self._analysis: Factorization | None = None
        self._factored: Factorization | None = None
        self._factored_matrix: SparseMatrix | None = None  # a pickle holds this, not the factors
        # Eigen runs without the GIL.
        self._lock = threading.Lock()

    def _method_for(self, given: SparseMatrix) -> str:
        if self._solver_type == "LU" or given._stored.contradicts_lower_triangle(given.dtype):
            return "LU"
        return self._solver_type

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Orders the unknowns. That serves every later matrix with entries in the same places."""
        matrix = square_matrix(sparse_matrix)
        with self._lock:
            self._factored = None
            self._analysis = Factorization(matrix, self._method_for(sparse_matrix), self._ordering)

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """Factors the matrix, for `solve`. `compute` is another name for this.

        It analyses the pattern first if that is new, and warns if it cannot factor the matrix.
        """
        matrix = square_matrix(sparse_matrix)
        with self._lock:
            # If memory runs out or the user interrupts, nothing half done is kept.
            analysis, self._analysis, self._factored = self._analysis, None, None
            method = self._method_for(sparse_matrix)
            if method != self._solver_type:
                matrix.refuse_upper_triangle_alone(self._solver_type)
            if analysis is None or not analysis.serves(matrix, method):
                analysis = Factorization(matrix, method, self._ordering)
            analysis.factorize(matrix.values)
            self._analysis = self._factored = analysis
            self._factored_matrix = copy.copy(sparse_matrix)
        if analysis.problem:
            warnings.warn(analysis.problem, RuntimeWarning, stacklevel=2)

    compute = factorize

    def info(self) -> bool:
        """Whether the last factorization succeeded."""
        factored = self._factored
        return factored is not None and factored.problem is None

    def solve(self, b: Any) -> Any:
        """`x`, as an ndarray if `b` is one and otherwise as a NumPy array.

        It raises rather than give an `x` that does not satisfy the equations.
        """
        with self._lock:
            factored = self._factored
            if factored is None:
                raise TaichiRuntimeError("solve() needs a matrix; call compute() or factorize()")
            solution = factored.solve(_arguments.read_vector("b", b, factored.pattern.height))
        if solution is None:
            raise TaichiRuntimeError(f"found no solution: {factored.problem or SINGULAR}")
        return _arguments.vector_like(b, solution, self.dtype)

    def __reduce__(self) -> Reduced:
        with self._lock:
            matrix = None if self._factored is None else self._factored_matrix
        return reduced("sparse solver", (self.dtype, self._solver_type, self._ordering), matrix)


@rebuilds("sparse solver")
def _rebuild_solver(declaration: tuple[Any, ...], matrix: SparseMatrix | None) -> SparseSolver:
    solver = SparseSolver(*declaration)
    if matrix is not None:
        solver.factorize(matrix)
    return solver
