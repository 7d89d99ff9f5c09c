"""Collects the entries of a sparse matrix from parallel kernels."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import f32
from taichi_lite._base.errors import TaichiIndexError, TaichiRuntimeError
from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.pickling import Reduced, rebuilds, reduced
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage import triplets
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._storage.reshaping import array_on
from taichi_lite._values.annotations import SparseBuilderType
from taichi_lite.linalg import _arguments
from taichi_lite.linalg._compressed import Indices, Values, from_triplets, out_of_range
from taichi_lite.linalg._matrix import SparseMatrix

_PAIR_BYTES = 16


class SparseMatrixBuilder(OpaqueArray):
    """Collects the entries of a sparse matrix from kernels, until `build` sums them.

    A kernel takes it as `ti.types.sparse_matrix_builder()`, and does `A[i, j] += value`.

    Each `+=` or `-=` uses up one of `max_num_triplets`.
    """

    _noun = "builder"

    def __init__(
        self,
        num_rows: SupportsIndex,
        num_cols: SupportsIndex | None = None,
        max_num_triplets: SupportsIndex = 0,
        dtype: Any = f32,
        storage_format: str = "col_major",
    ) -> None:
        require_python_scope("ti.linalg.SparseMatrixBuilder()")
        self._shape = _arguments.matrix_shape(num_rows, num_cols)
        self.num_rows, self.num_cols = self._shape
        self.dtype = _arguments.real_type(dtype)
        self._storage_format = _arguments.storage_format(storage_format)
        self._capacity = _arguments.count("max_num_triplets", max_num_triplets)
        runtime = _runtime.current()
        size = (triplets.HEADER_LENGTH + self._capacity) * _PAIR_BYTES
        self._memory: _core.Allocation | None = runtime.core.allocate(size)
        pairs = self._pairs(0, triplets.HEADER_LENGTH + self._capacity)
        super().__init__(pairs, SparseBuilderType(), SparseBuilderType.KIND)
        runtime.storage.add(self)
        self._clear()

    def _release(self) -> None:
        super()._release()
        self._memory = None

    def _pairs(self, first: int, count: int) -> Ndarray:
        if self._memory is None:
            raise _runtime.stale("builder")
        pair = triplets.PAIR
        return array_on(self._memory, pair.dtype, (count,), pair.get_shape(), 2 * first)

    def _clear(self) -> None:
        header = np.zeros((triplets.HEADER_LENGTH, 1, 2), np.int64)
        header[triplets.SHAPE] = self._shape
        self._pairs(0, triplets.HEADER_LENGTH).from_numpy(header)

    def _triplets(self) -> tuple[Indices, Indices, Values]:
        header = self._pairs(0, triplets.HEADER_LENGTH).to_numpy()[:, 0]
        count, strays = header[triplets.COUNTS].tolist()
        if strays:
            others = f", and so are {strays - 1} others" if strays > 1 else ""
            row, column = header[triplets.STRAY]
            raise TaichiIndexError(out_of_range(row, column, self._shape) + others)
        if count > self._capacity:
            raise TaichiRuntimeError(
                f"the builder is full: it was given {count} triplets, "
                f"but max_num_triplets is {self._capacity}"
            )
        places, bits = self._pairs(triplets.HEADER_LENGTH, count).to_numpy()[:, 0].T
        columns = places & ((1 << triplets.COLUMN_BITS) - 1)
        return places >> triplets.COLUMN_BITS, columns, bits.view(np.float64)

    def print_triplets(self) -> None:
        """Prints the row, the column and the value of each triplet so far."""
        rows, columns, values = self._triplets()
        print(
            f"n={self.num_rows}, m={self.num_cols}, num_triplets={len(rows)} (max={self._capacity})"
        )
        for row, column, value in zip(rows, columns, values, strict=True):
            print(f"[{row}, {column}] = {value:g}")

    def build(self, dtype: Any = None, _format: str = "CSR") -> SparseMatrix:
        """Sums the triplets into a sparse matrix of the builder's own dtype.

        It raises an error if there were too many, or one was out of range. Either way the builder
        is then empty, and can be filled again. The arguments are accepted and have no effect.
        """
        refuse_derivatives("SparseMatrixBuilder.build()", self)
        if dtype is not None:
            _arguments.real_type(dtype)
        try:
            stored = from_triplets(self._shape, *self._triplets())
            matrix = SparseMatrix._of(stored, self.dtype, self._storage_format)
        except (TaichiIndexError, TaichiRuntimeError, OverflowError):
            # These triplets can never make a matrix. After an interrupt or a MemoryError they can.
            if self._memory is not None:
                self._clear()
            raise
        self._clear()
        return matrix

    def __reduce__(self) -> Reduced:
        header = self._pairs(0, triplets.HEADER_LENGTH).to_numpy()[:, 0]
        used = min(int(header[triplets.COUNTS, 0]), self._capacity)
        pairs = self._pairs(0, triplets.HEADER_LENGTH + used).to_numpy().tobytes()
        declaration = *self._shape, self._capacity, self.dtype, self._storage_format
        return reduced("sparse matrix builder", declaration, pairs)

    def __repr__(self) -> str:
        return f"<ti.linalg.SparseMatrixBuilder of {self.dtype}, shape={self._shape}>"


@rebuilds("sparse matrix builder")
def _rebuild_builder(declaration: tuple[Any, ...], pairs: bytes) -> SparseMatrixBuilder:
    builder = SparseMatrixBuilder(*declaration)
    used = builder._pairs(0, len(pairs) // _PAIR_BYTES)
    used.from_numpy(np.frombuffer(pairs, np.int64).reshape(-1, 1, 2))
    return builder
