"""A block is `block_dim` consecutive iterations, which can share memory and wait for each other."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from taichi_lite._base.dtypes import ScalarTypeLike, scalar_type
from taichi_lite._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.scope import RunTimeValue
from taichi_lite._language.buffers import flat_indices
from taichi_lite._language.expr import Expr, Numeric
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType
from taichi_lite.simt._threads import require_threads

__all__ = [
    "SharedArray",
    "global_thread_idx",
    "mem_sync",
    "sync",
    "sync_all_nonzero",
    "sync_any_nonzero",
    "sync_count_nonzero",
    "thread_idx",
]


def _extents(shape: object) -> tuple[int, ...]:
    sizes = list(flat_indices(shape))
    try:
        return tuple(operator.index(size) for size in sizes)  # type: ignore[arg-type]
    except (TypeError, TaichiCompilationError) as error:
        raise TaichiTypeError(
            f"a shared array's shape must be integers that are known at compile time, not {shape!r}"
            "; use a Python value, or name it with ti.static"
        ) from error


class SharedArray(RunTimeValue):
    """An array of scalars, vectors or matrices that a block's threads share. It starts as zeros."""

    __slots__ = ("_buffer", "_trace", "dtype", "shape")

    def __init__(self, shape: int | Sequence[int], dtype: ScalarTypeLike | MatrixType) -> None:
        self._trace = require_threads("ti.simt.block.SharedArray")
        self.shape = _extents(shape)
        if isinstance(dtype, StructType):
            raise TaichiTypeError("a shared array holds scalars, vectors or matrices, not structs")
        self.dtype = dtype if isinstance(dtype, MatrixType) else scalar_type(dtype)
        if isinstance(self.dtype, MatrixType):
            scalar, element = self.dtype.dtype, self.dtype.get_shape()
        else:
            scalar, element = self.dtype, ()
        if scalar is None or None in element:
            raise TaichiTypeError(f"a shared array needs a complete type, not {dtype!r}")
        # The frontend refuses an extent that is far smaller than these bounds.
        extents = [max(0, min(extent, 2**31)) for extent in self.shape]
        self._buffer = self._trace.session.add_shared_array(scalar.code, element, extents)

    def __getitem__(self, key: object) -> Any:
        trace = require_threads("a shared array")
        if trace is not self._trace:
            raise TaichiSyntaxError("this shared array belongs to another kernel")
        indices = list(flat_indices(key))
        if len(indices) == len(self.shape):
            for index, extent in zip(indices, self.shape, strict=True):
                if type(index) is int and not 0 <= index < extent:
                    raise TaichiSyntaxError(
                        f"index {index} is out of range for a shared array of shape {self.shape}"
                    )
        return Expr(trace.session.element(self._buffer, [trace.index(i) for i in indices]))

    if TYPE_CHECKING:  # the compiler itself carries out an assignment to an element

        def __setitem__(self, key: object, value: object) -> None: ...

    def __iter__(self) -> Iterator[Any]:
        raise TaichiTypeError("a shared array cannot be iterated; loop over a range of indices")

    def __repr__(self) -> str:
        return f"<shared array of shape {self.shape}>"


def sync() -> None:
    """Waits until every thread of the block is here, and has finished its earlier writes."""
    require_threads("ti.simt.block.sync").session.sync_block(True)


def mem_sync() -> None:
    """As `sync`, among the threads of the block that come here."""
    require_threads("ti.simt.block.mem_sync").session.sync_block(False)


def _vote(kind: str, predicate: Numeric) -> Expr:
    trace = require_threads(f"ti.simt.block.sync_{kind}_nonzero")
    return Expr(trace.session.vote_in_block(kind, trace.operand(predicate)))


def sync_all_nonzero(predicate: Numeric) -> Any:
    """As `sync`, and gives 1 if the predicate holds in every thread of the block."""
    return _vote("all", predicate)


def sync_any_nonzero(predicate: Numeric) -> Any:
    """As `sync`, and gives 1 if the predicate holds in some thread of the block."""
    return _vote("any", predicate)


def sync_count_nonzero(predicate: Numeric) -> Any:
    """As `sync`, and gives the number of the block's threads in which the predicate holds."""
    return _vote("count", predicate)


def thread_idx() -> Any:
    """This thread's number in its block."""
    return Expr(require_threads("ti.simt.block.thread_idx").session.thread_index())


def global_thread_idx() -> Any:
    """This iteration's number in its parallel loop, counted from 0 and row by row."""
    return Expr(require_threads("ti.global_thread_idx").session.global_thread_index())
