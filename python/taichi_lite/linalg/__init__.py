"""Sparse matrices, and solvers for linear systems."""

from taichi_lite.linalg._builder import SparseMatrixBuilder
from taichi_lite.linalg._conjugate_gradient import SparseCG
from taichi_lite.linalg._direct import SparseSolver
from taichi_lite.linalg._matrix import SparseMatrix
from taichi_lite.linalg._matrix_free import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG

__all__ = [
    "LinearOperator",
    "MatrixFreeBICGSTAB",
    "MatrixFreeCG",
    "SparseCG",
    "SparseMatrix",
    "SparseMatrixBuilder",
    "SparseSolver",
]
