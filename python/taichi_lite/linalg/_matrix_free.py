"""Iterative solvers that know a matrix only by a kernel that applies it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.grid import Grid
from taichi_lite.linalg import _arguments
from taichi_lite.linalg._compressed import epsilon
from taichi_lite.linalg._work_vectors import WorkVector, add, dot, subtract, turn, work_vectors

# A restart that leaves more than this share of the residual has met the limit of rounding.
_LEAST_GAIN = 0.9
# What the first restart aims to leave of the residual. Each later one aims for the square.
_FIRST_REDUCTION = 1 / 16
# Below this, the square of a length has lost digits.
_SMALLEST_SQUARE = 1e-290

_BROKE_DOWN = "broke down: the operator is singular or unsuitable, or a value is not finite"
_STALLED = "stalled: tol is below what rounding in ti.{} allows, or the operator is singular"


@public("taichi_lite.linalg.LinearOperator")
class LinearOperator:
    """A matrix, given as a kernel or function `matvec_kernel(x, Ax)` that fills in `Ax`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], object]) -> None:
        if not callable(matvec_kernel):
            raise TypeError(f"a LinearOperator needs a kernel, not {matvec_kernel!r}")
        # The solvers of other libraries call it by Taichi's name.
        self._matvec = matvec_kernel

    def matvec(self, x: Any, Ax: Any) -> None:
        """Fills the field `Ax` with the product of the matrix and the field `x`."""
        if x.shape != Ax.shape:
            raise ValueError(f"x has the shape {x.shape}, but Ax has {Ax.shape}")
        self._matvec(x, Ax)


# Given the square of the residual and the vectors x, residual and its own, a method adds to x and
# yields that square after each iteration. It ends when it cannot go on.
_Method = Callable[[LinearOperator, float, list[WorkVector]], Iterator[float]]


def _is_divisor(number: float) -> bool:
    return number != 0 and math.isfinite(number)


def _conjugate_gradients(
    A: LinearOperator, square: float, vectors: list[WorkVector]
) -> Iterator[float]:
    x, residual, direction, image = vectors
    kept = 0.0
    while True:
        turn(direction.flat, kept, residual.flat)
        A.matvec(direction.shaped, image.shaped)
        curvature = dot(direction.flat, image.flat)
        if not _is_divisor(curvature):
            return
        step = square / curvature
        add(x.flat, step, direction.flat)
        previous, square = square, subtract(residual.flat, step, image.flat)
        yield square
        kept = square / previous


def _stabilised_biconjugate_gradients(
    A: LinearOperator, square: float, vectors: list[WorkVector]
) -> Iterator[float]:
    x, residual, direction, image, shadow, second_image = vectors
    while True:
        # A breakdown starts the method again from the residual that it has reached.
        shadow.flat.copy_from(residual.flat)
        overlap, kept, has_advanced = square, 0.0, False
        while True:
            turn(direction.flat, kept, residual.flat)
            A.matvec(direction.shaped, image.shaped)
            curvature = dot(shadow.flat, image.flat)
            if not _is_divisor(curvature):
                break
            step = overlap / curvature
            add(x.flat, step, direction.flat)
            subtract(residual.flat, step, image.flat)
            A.matvec(residual.shaped, second_image.shaped)
            length = dot(second_image.flat, second_image.flat)
            smoothing = dot(second_image.flat, residual.flat) / length if length else 0.0
            add(x.flat, smoothing, residual.flat)
            square = subtract(residual.flat, smoothing, second_image.flat)
            has_advanced = True
            yield square
            previous, overlap = overlap, dot(shadow.flat, residual.flat)
            if not (_is_divisor(overlap) and _is_divisor(smoothing)):
                break
            kept = overlap / previous * step / smoothing
            add(direction.flat, -smoothing, image.flat)
        if not has_advanced:
            return


def _check_system(A: Any, b: Any, x: Any) -> None:
    require_python_scope("a matrix-free solver")
    if not isinstance(A, LinearOperator):
        raise TypeError(f"A must be a ti.linalg.LinearOperator, not {type(A).__name__}")
    for name, vector in (("b", b), ("x", x)):
        if not isinstance(vector, Grid):
            raise TypeError(f"{name} must be a field or an ndarray, not {type(vector).__name__}")
        _arguments.real_type(vector.dtype)
        vector._host_view()
    if b.dtype is not x.dtype:
        raise TypeError(f"b has the type {b.dtype}, but x has {x.dtype}")
    shapes = [vector.shape + vector._element_shape for vector in (b, x)]
    if shapes[0] != shapes[1] or b.shape != x.shape:
        raise ValueError(f"b has the shape {shapes[0]}, but x has {shapes[1]}")


def _solve(
    name: str,
    method: _Method,
    vector_count: int,
    system: tuple[LinearOperator, Grid, Grid],
    tol: float,
    maxiter: int,
    quiet: bool,
) -> bool:
    A, b, x = system
    _check_system(A, b, x)
    refuse_derivatives(name, b, x)
    tol, maxiter = _arguments.tolerance("tol", tol), _arguments.count("maxiter", maxiter)
    solution, *vectors = work_vectors(x, 1 + vector_count)
    correction, residual, _, image, *_ = vectors

    def true_residual(candidate: WorkVector) -> float:
        A.matvec(candidate.shaped, image.shaped)
        residual.shaped.copy_from(b)
        square = subtract(residual.flat, 1.0, image.flat)
        if square < _SMALLEST_SQUARE:
            return float(np.hypot.reduce(residual.flat.to_numpy(), dtype=np.float64, initial=0))
        return math.sqrt(square)

    solution.shaped.copy_from(x)
    norm, iterations = true_residual(solution), 0
    goal, reduction = max(tol, epsilon(x.dtype) * norm), _FIRST_REDUCTION
    reason = _BROKE_DOWN
    # The residual that a method updates drifts from the true one, so each run is checked, and the
    # next starts from the true one. A run sums its steps apart, so that x is rounded only once.
    while tol < norm < math.inf and iterations < maxiter:
        is_first, estimate = iterations == 0, norm
        correction.flat.fill(0)
        for square in method(A, norm * norm, vectors):
            estimate, iterations = math.sqrt(square), iterations + 1
            if not quiet:
                print(f">>> {name}: iteration {iterations}, residual {estimate:e}")
            if not goal < estimate < math.inf or iterations == maxiter:
                break
        add(correction.flat, 1.0, solution.flat)
        remaining, previous = true_residual(correction), norm
        if not math.isfinite(remaining + dot(correction.flat, correction.flat)):
            break
        if is_first or remaining < previous:
            solution.flat.copy_from(correction.flat)
            norm = remaining
        if not remaining < _LEAST_GAIN * previous:
            reason = _STALLED.format(x.dtype) if estimate <= goal else _BROKE_DOWN
            break
        goal, reduction = max(tol / 4, reduction * norm), max(reduction**2, epsilon(x.dtype))

    x.copy_from(solution.shaped)
    converged = norm <= tol
    if not quiet:
        outcome = "converged" if converged else "failed"
        print(f">>> {name}: {outcome} after {iterations} iterations, residual {norm:e}")
    if not converged:
        # With no residual in it, Python shows this once for each line that calls the solver.
        if iterations == maxiter:
            reason = f"did not converge within {maxiter} iterations"
        warnings.warn(f"{name} {reason}", RuntimeWarning, stacklevel=3)
    return converged


def MatrixFreeCG(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Solves `A x = b` for a symmetric, definite `A`, starting from `x` and ending in it.

    Gives whether the length of `b - A x` is within `tol`.
    """
    return _solve("MatrixFreeCG", _conjugate_gradients, 4, (A, b, x), tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """As `MatrixFreeCG`, for an `A` that need not be symmetric."""
    method = _stabilised_biconjugate_gradients
    return _solve("MatrixFreeBICGSTAB", method, 6, (A, b, x), tol, maxiter, quiet)
