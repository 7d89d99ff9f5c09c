"""A sparse matrix builder as a kernel sees it: `A[i, j] += value` appends to an array.

The array holds pairs of i64. After a header, each is one triplet: its row and column in one word,
and the bits of its value as an f64. So a kernel is compiled once for builders of any size and type.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from taichi_lite import _core
from taichi_lite._annotations import NdarrayType
from taichi_lite._dtypes import f64, i64
from taichi_lite._errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._matrix_type import MatrixType
from taichi_lite._tracing import ops
from taichi_lite._tracing.buffers import ArrayValue
from taichi_lite._tracing.contract import ArrayArgument
from taichi_lite._tracing.expr import Expr, current
from taichi_lite._tracing.formatting import phrases_of

# The launcher tells arguments apart by element type, and no array of indices has this one.
PAIR = MatrixType((1, 2), i64)
# The header: the matrix's shape, the first stray index, and the numbers of triplets and strays.
# Every thread writes the counts, so they have a cache line to themselves.
SHAPE, STRAY, COUNTS, HEADER_LENGTH = 0, 1, 4, 8
COLUMN_BITS = 32


class Builder:
    """The base of `ti.linalg.SparseMatrixBuilder`."""

    def _host_view(self) -> _core.FieldView:
        """The whole array. Raises if its memory has been freed."""
        raise NotImplementedError


class BuilderType(NdarrayType):
    """The argument is a `ti.linalg.SparseMatrixBuilder`."""

    def __init__(self) -> None:
        super().__init__(PAIR, 1)

    def __repr__(self) -> str:
        return "ti.types.sparse_matrix_builder()"


@dataclass(frozen=True)
class BuilderArgument(ArrayArgument):
    """An `ArrayArgument` that the kernel sees as a `BuilderValue`."""


class BuilderValue(ArrayValue):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        trace = current()
        parts = [trace.lift(part) for part in (key if isinstance(key, tuple) else (key,))]
        indices = [index for part in parts for index in (part if part.ndim == 1 else (part,))]
        if len(indices) != 2 or any(index.ndim or index.dtype.is_float for index in indices):
            raise TaichiTypeError("a sparse matrix builder takes two integer indices")
        return BuilderEntry(self, *(trace.cast(index, i64).frozen() for index in indices))

    @property
    def shape(self) -> tuple[Expr, ...]:
        raise TaichiSyntaxError("a kernel cannot read the shape of a builder or loop over it")

    def word(self, position: Any, which: int) -> Expr:
        word: Expr = super().__getitem__(position)[0, which]
        return word

    def length(self) -> Expr:
        return super().shape[0]

    def __repr__(self) -> str:
        return "<sparse matrix builder>"


@dataclass(frozen=True)
class BuilderEntry:
    """`A[i, j]`, which can only be added to."""

    builder: BuilderValue
    row: Expr
    column: Expr

    @staticmethod
    def misuse() -> TaichiSyntaxError:
        return TaichiSyntaxError("an entry of a sparse matrix builder supports only += and -=")

    def update(self, operator: ast.operator, value: Any) -> None:
        if not isinstance(operator, (ast.Add, ast.Sub)):
            raise self.misuse()
        trace = current()
        session, word, row, column = trace.session, self.builder.word, self.row, self.column
        amount = trace.cast(value, f64)
        if amount.ndim:
            raise TaichiTypeError(f"an entry of a sparse matrix is a scalar, not {value!r}")
        amount = -amount if isinstance(operator, ast.Sub) else amount

        inside = (row >= 0) & (row < word(SHAPE, 0)) & (column >= 0) & (column < word(SHAPE, 1))
        session.begin_if(inside.term)
        # The count goes on past the end, so that `build` can say how much room was needed.
        position = ops.atomic_add(word(COUNTS, 0), 1) + HEADER_LENGTH
        session.begin_if((position < self.builder.length()).term)
        word(position, 0).fill(row << COLUMN_BITS | column)
        word(position, 1).fill(ops.bit_cast(amount, i64))
        session.end_if([])
        session.begin_else([])
        session.begin_if((ops.atomic_add(word(COUNTS, 1), 1) == 0).term)
        word(STRAY, 0).fill(row)
        word(STRAY, 1).fill(column)
        session.end_if([])
        session.end_if([])

        parts = ["the index [", row, ", ", column, "] is outside the sparse matrix"]
        session.check(inside.term, [phrase for part in parts for phrase in phrases_of(part)])
