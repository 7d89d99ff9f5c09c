"""Factorisations of small matrices in a kernel. `dt` is the float type, by default `float`."""

from __future__ import annotations

from typing import Any

from taichi_lite._base import scope
from taichi_lite._base.dtypes import ScalarTypeLike, scalar_type
from taichi_lite._language.expr import Expr
from taichi_lite._values.matrix import Matrix


def _code(dt: ScalarTypeLike | None) -> int:
    return scalar_type(float if dt is None else dt).code


def svd(A: Expr | Matrix, dt: ScalarTypeLike | None = None) -> tuple[Any, ...]:
    """U, S and V of a 2x2 or 3x3 matrix, with `A == U @ S @ V.transpose()`.

    The diagonal of S falls in magnitude and V is a rotation. If A reflects, a 2x2 U reflects too;
    a 3x3 U stays a rotation and the last entry of S is negative.
    """
    trace = scope.require_trace("ti.svd")
    return tuple(map(Expr, trace.session.svd(trace.operand(A), _code(dt))))


def polar_decompose(A: Expr | Matrix, dt: ScalarTypeLike | None = None) -> tuple[Any, ...]:
    """An orthogonal R and a symmetric S with `A == R @ S`, under the signs of `svd`."""
    trace = scope.require_trace("ti.polar_decompose")
    return tuple(map(Expr, trace.session.polar_decompose(trace.operand(A), _code(dt))))


def sym_eig(A: Expr | Matrix, dt: ScalarTypeLike | None = None) -> tuple[Any, ...]:
    """The eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    As in Taichi, the values fall for a 2x2 matrix and rise for a 3x3 one.
    """
    trace = scope.require_trace("ti.sym_eig")
    return tuple(map(Expr, trace.session.symmetric_eigen(trace.operand(A), _code(dt))))


def eig(A: Expr | Matrix, dt: ScalarTypeLike | None = None) -> tuple[Any, ...]:
    """The complex eigenvalues and eigenvectors of a 2x2 matrix.

    Each row of the first result is a value. Each column of the second, which is 4x2, is a vector.
    Real and imaginary parts alternate.
    """
    trace = scope.require_trace("ti.eig")
    return tuple(map(Expr, trace.session.eigen(trace.operand(A), _code(dt))))


def solve(A: Expr | Matrix, b: Expr | Matrix, dt: ScalarTypeLike | None = None) -> Any:
    """The vector x with `A @ x == b`."""
    trace = scope.require_trace("ti.solve")
    return Expr(trace.session.solve(trace.operand(A), trace.operand(b), _code(dt)))
