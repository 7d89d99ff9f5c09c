"""Factors matrices of one pattern, and judges the results, which Eigen does not.

Eigen reports only a pivot that is exactly zero, and rounding leaves most singular matrices without
one. So a factorization is tried on a right side with no structure, and every solution is checked.
"""

from __future__ import annotations

import numpy as np

from taichi_lite.linalg import _eigen
from taichi_lite.linalg._compressed import Compressed, Values, from_triplets

_ORDERINGS = {"AMD": _eigen.amd_order, "COLAMD": _eigen.colamd_order}
# Residuals of the balanced system, as shares of its right side.
_ACCEPTABLE, _WORTH_REFINING = 1e-4, 1e-10
_MOST_REFINEMENTS = 3
# Each round halves the logarithm of the imbalance.
_MOST_BALANCING_ROUNDS = 12
# In a singular matrix that has been balanced, a pivot below this is rounding error.
_NEGLIGIBLE_PIVOT = 1e-9
# Moves a pivot off exact zero, and changes the matrix by no more than rounding does.
_NUDGE = 1 + 2**-50

SINGULAR = "the matrix is singular to working precision"
_NEEDS_PIVOTING = f'{SINGULAR}, or needs the pivoting of solver_type="LU"'


def _length(vector: Values) -> float:
    """Without BLAS, whose threads would go on spinning beside a kernel's."""
    return float(np.sqrt(np.square(vector).sum()))


def _balanced(matrix: Compressed) -> tuple[Compressed, Values, Values] | None:
    """Scales rows and columns by powers of two, until the largest entry of each is about 1.

    The units of the unknowns then do not affect what counts as small. A symmetric matrix stays so.
    Also gives the factors for the rows and the columns, or None if one of those is all zero.
    """
    lengths = np.diff(matrix.starts)
    if not lengths.all():
        return None
    row_factors, column_factors = np.ones((2, matrix.height))
    for _ in range(_MOST_BALANCING_ROUNDS):
        column_scales = np.maximum.reduceat(np.abs(matrix.values), matrix.starts[:-1])
        scales = np.stack([matrix.row_scales(), column_scales])
        if not scales.all():
            return None
        exponents = -(np.frexp(scales)[1] // 2)
        if not exponents.any():
            break
        rows, columns = np.ldexp(1.0, exponents)
        matrix = matrix._replace(values=matrix.values * rows[matrix.rows] * columns.repeat(lengths))
        row_factors, column_factors = row_factors * rows, column_factors * columns
    return matrix, row_factors, column_factors


class Factorization:
    """`problem` says what is wrong with the last matrix factored, if anything."""

    def __init__(self, pattern: Compressed, solver_type: str, ordering: str) -> None:
        self.pattern = pattern
        self.problem: str | None = None
        self._solver_type = solver_type
        # Reordering entries that hold their own numbers shows where each goes.
        numbered = pattern._replace(values=np.arange(len(pattern.values), dtype=np.float64))
        if solver_type != "LU":
            numbered = numbered.mirrored()
        self._positions = positions = _ORDERINGS[ordering](numbered)
        self._matrix = from_triplets(
            pattern.shape, positions[numbered.rows], positions[numbered.columns()], numbered.values
        )
        self._sources = self._matrix.values.astype(np.int64)
        self._factors = (_eigen.Lu if solver_type == "LU" else _eigen.Cholesky)(self._matrix)
        self._row_factors = self._column_factors = self._inverse_pivots = np.zeros(0)
        self._has_factors = False

    def serves(self, matrix: Compressed, solver_type: str) -> bool:
        return solver_type == self._solver_type and self.pattern.has_pattern_of(matrix)

    def factorize(self, values: Values) -> None:
        self._matrix = self._matrix._replace(values=values[self._sources])
        self._has_factors, self.problem = False, None
        with np.errstate(all="ignore"):
            self.problem = self._factorize()

    def _factorize(self) -> str | None:
        if not np.isfinite(self._matrix.values).all():
            return "the matrix holds a NaN or an infinity"
        if (balanced := _balanced(self._matrix)) is None:
            return "the matrix is singular, since a row or a column is all zero"
        self._matrix, self._row_factors, self._column_factors = balanced
        if isinstance(self._factors, _eigen.Cholesky):
            return self._factorize_symmetric(self._factors)
        self._has_factors = self._factors.factorize(self._matrix)
        return None if self._has_factors and self._is_regular() else SINGULAR

    def _factorize_symmetric(self, factors: _eigen.Cholesky) -> str | None:
        """LLT is LDLT with positive pivots, so one factorization serves both."""
        is_exact = factors.factorize(self._matrix, 1.0)
        self._has_factors = is_exact or factors.factorize(self._matrix, _NUDGE)
        if not self._has_factors:
            return _NEEDS_PIVOTING
        pivots = factors.pivots()
        self._inverse_pivots = 1 / pivots
        if not (is_exact and self._is_regular()):
            self._inverse_pivots[np.abs(pivots) < _NEGLIGIBLE_PIVOT] = 0
            return _NEEDS_PIVOTING if (self._inverse_pivots < 0).any() else SINGULAR
        if self._solver_type == "LLT" and (pivots < 0).any():
            return 'the matrix is not positive definite, as solver_type="LLT" requires'
        return None

    def _is_regular(self) -> bool:
        probe = np.random.default_rng(0).uniform(1, 2, self._matrix.height)
        return self._checked_solution(probe) is not None

    def _substitute(self, right_side: Values) -> Values:
        if isinstance(self._factors, _eigen.Lu):
            return self._factors.solve(right_side)
        return self._factors.solve(right_side, self._inverse_pivots)

    def _checked_solution(self, right_side: Values) -> Values | None:
        solution, residual, error = np.zeros_like(right_side), right_side, np.inf
        # Dividing by this keeps the squares within range.
        largest = np.abs(right_side).max()
        if not largest:
            return solution
        size = _length(right_side / largest)
        # What a singular matrix leaves is the part of the right side that no solution can meet.
        goal = _ACCEPTABLE if self.problem == SINGULAR else _WORTH_REFINING
        for _ in range(1 + _MOST_REFINEMENTS):
            candidate = solution + self._substitute(residual)
            residual = right_side - _eigen.apply(self._matrix, candidate)
            remaining = _length(residual / largest) / size
            if not remaining < error / 2:
                break
            solution, error = candidate, remaining
            if error <= goal:
                break
        return solution if error <= _ACCEPTABLE else None

    def solve(self, right_side: Values) -> Values | None:
        """None if no solution was found. A NaN or an infinity in the right side spreads."""
        if not self._has_factors:
            return None
        reordered = np.empty_like(right_side)
        reordered[self._positions] = right_side
        solve = self._checked_solution if np.isfinite(right_side).all() else self._substitute
        with np.errstate(all="ignore"):
            solution = solve(reordered * self._row_factors)
            if solution is None:
                return None
            result: Values = (solution * self._column_factors)[self._positions]
        if np.isfinite(right_side).all() and not np.isfinite(result).all():
            raise OverflowError("the solution is too large for ti.f64")
        return result
