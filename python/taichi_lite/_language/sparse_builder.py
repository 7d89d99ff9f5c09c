"""A sparse matrix builder as a kernel sees it: `A[i, j] += value` appends a triplet."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from taichi_lite._base.dtypes import f64, i64
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language import ops
from taichi_lite._language.buffers import ArrayValue
from taichi_lite._language.expr import Expr, current
from taichi_lite._language.formatting import phrases_of
from taichi_lite._storage.triplets import COLUMN_BITS, COUNTS, HEADER_LENGTH, SHAPE, STRAY


class SparseBuilderValue(ArrayValue):
    __slots__ = ()

    def __getitem__(self, key: object) -> Any:
        trace = current()
        parts = [trace.lift(part) for part in (key if isinstance(key, tuple) else (key,))]
        indices = [index for part in parts for index in (part if part.ndim == 1 else (part,))]
        if len(indices) != 2 or any(index.ndim or index.dtype.is_float for index in indices):
            raise TaichiTypeError("a sparse matrix builder takes two integer indices")
        return SparseBuilderEntry(self, *(trace.cast(index, i64).frozen() for index in indices))

    @property
    def shape(self) -> tuple[Expr, ...]:
        raise TaichiSyntaxError("a kernel cannot read the shape of a builder or loop over it")

    def word(self, position: Expr | int, which: int) -> Expr:
        word: Expr = super().__getitem__(position)[0, which]
        return word

    def length(self) -> Expr:
        return super().shape[0]

    def __repr__(self) -> str:
        return "<sparse matrix builder>"


@dataclass(frozen=True)
class SparseBuilderEntry:
    """`A[i, j]`, which can only be added to."""

    builder: SparseBuilderValue
    row: Expr
    column: Expr

    @staticmethod
    def misuse() -> TaichiSyntaxError:
        return TaichiSyntaxError("an entry of a sparse matrix builder supports only += and -=")

    def update(self, operator: ast.operator, value: object) -> None:
        if not isinstance(operator, (ast.Add, ast.Sub)):
            raise self.misuse()
        trace = current()
        session, word, row, column = trace.session, self.builder.word, self.row, self.column
        amount = trace.cast(value, f64)
        if amount.ndim:
            raise TaichiTypeError(f"an entry of a sparse matrix is a scalar, not {value!r}")
        amount = -amount if isinstance(operator, ast.Sub) else amount

        inside = (row >= 0) & (row < word(SHAPE, 0)) & (column >= 0) & (column < word(SHAPE, 1))
        session.begin_if(inside.handle)
        # The count goes on past the end, so that `build` can say how much room was needed.
        position = ops.atomic_add(word(COUNTS, 0), 1) + HEADER_LENGTH
        session.begin_if((position < self.builder.length()).handle)
        word(position, 0).fill(row << COLUMN_BITS | column)
        word(position, 1).fill(ops.bit_cast(amount, i64))
        session.end_if([])
        session.begin_else([])
        session.begin_if((ops.atomic_add(word(COUNTS, 1), 1) == 0).handle)
        word(STRAY, 0).fill(row)
        word(STRAY, 1).fill(column)
        session.end_if([])
        session.end_if([])

        parts = ["the index [", row, ", ", column, "] is outside the sparse matrix"]
        session.check(inside.handle, [phrase for part in parts for phrase in phrases_of(part)])
