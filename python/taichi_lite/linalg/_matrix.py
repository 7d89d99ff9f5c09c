"""`SparseMatrix`, which lives in the host's memory on every backend."""

from __future__ import annotations

import numbers
import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras
from taichi_lite._base.dtypes import DataType, f32, f64
from taichi_lite._base.errors import TaichiIndexError
from taichi_lite._base.pickling import Reduced, rebuilds, reduced
from taichi_lite.linalg import _arguments, _eigen
from taichi_lite.linalg._compressed import Compressed, from_triplets, out_of_range

_MOST_ENTRIES_SHOWN = 10_000
_STORED_TYPES = np.int64, np.int64, np.float64  # of the starts, the rows and the values


def _rounded(stored: Compressed, dtype: DataType) -> Compressed:
    """With values of its own, which `dtype` can hold."""
    values = _arguments.rounded(stored.values, dtype).astype(np.float64, copy=False)
    return stored._replace(values=values)


class SparseMatrix:
    """A matrix of `n` rows and `m` columns, at first all zero.

    `*` is elementwise and `@` is the matrix product. Arithmetic is done in f64, and each result is
    rounded to the wider `dtype` of the operands.
    """

    # NumPy then leaves `scalar * matrix` to `__rmul__`.
    __array_ufunc__ = None
    __iter__ = None

    def __init__(
        self,
        n: int,
        m: int | None = None,
        sm: None = None,
        dtype: Any = f32,
        storage_format: str = "col_major",
    ) -> None:
        if sm is not None:
            raise TypeError(f"sm is for Taichi's native matrices, not {sm!r}; give dtype by name")
        height, width = _arguments.matrix_shape(n, m)
        self.dtype = _arguments.real_type(dtype)
        self._storage_format = _arguments.storage_format(storage_format)
        starts, rows = np.zeros(width + 1, np.int64), np.zeros(0, np.int64)
        self._stored = Compressed(height, starts, rows, np.zeros(0))

    @staticmethod
    def _of(stored: Any, dtype: DataType, storage_format: str) -> SparseMatrix:
        matrix = object.__new__(SparseMatrix)
        matrix.dtype, matrix._storage_format = dtype, storage_format
        matrix._stored = _rounded(Compressed(*stored), dtype)
        return matrix

    def _result(self, stored: Any, other: SparseMatrix | None = None) -> SparseMatrix:
        dtype = f64 if other is not None and other.dtype is f64 else self.dtype
        return self._of(stored, dtype, self._storage_format)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._stored.shape

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def m(self) -> int:
        """The number of columns."""
        return self.shape[1]

    def _find(self, indices: Any) -> tuple[int, int, int, bool]:
        """The row and column, where that entry is or would go, and whether it is there."""
        try:
            row, column = map(operator.index, indices)
        except (TypeError, ValueError):
            raise TypeError(f"a sparse matrix takes two integer indices, not {indices!r}") from None
        if not (0 <= row < self.n and 0 <= column < self.m):
            raise TaichiIndexError(out_of_range(row, column, self.shape))
        rows = self._stored.rows
        begin, end = self._stored.starts[column : column + 2]
        place = int(begin + rows[begin:end].searchsorted(row))
        return row, column, place, bool(place < end and rows[place] == row)

    def __getitem__(self, indices: Any) -> float:
        _, _, place, is_stored = self._find(indices)
        return float(self._stored.values[place]) if is_stored else 0.0

    def __setitem__(self, indices: Any, value: float) -> None:
        row, column, place, is_stored = self._find(indices)
        if not isinstance(value, numbers.Real):
            raise TypeError(f"an entry of a sparse matrix is a real number, not {value!r}")
        height, starts, rows, values = self._stored
        value = _arguments.rounded(np.array([value], np.float64), self.dtype).item()
        if is_stored:
            values[place] = value
        else:
            starts = starts + (np.arange(len(starts)) > column)
            rows, values = np.insert(rows, place, row), np.insert(values, place, value)
            self._stored = Compressed(height, starts, rows, values)

    def _require_same_shape(self, other: SparseMatrix, verb: str) -> None:
        if self.shape != other.shape:
            raise ValueError(f"cannot {verb} matrices of shapes {self.shape} and {other.shape}")

    def __add__(self, other: SparseMatrix) -> SparseMatrix:
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        self._require_same_shape(other, "add")
        return self._result(_eigen.add(self._stored, other._stored), other)

    def __sub__(self, other: SparseMatrix) -> SparseMatrix:
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        self._require_same_shape(other, "subtract")
        return self + -other

    def __iadd__(self, other: SparseMatrix) -> SparseMatrix:
        self._stored = _rounded((self + other)._stored, self.dtype)
        return self

    def __isub__(self, other: SparseMatrix) -> SparseMatrix:
        self._stored = _rounded((self - other)._stored, self.dtype)
        return self

    def __mul__(self, other: SparseMatrix | float) -> SparseMatrix:
        if isinstance(other, SparseMatrix):
            self._require_same_shape(other, "multiply the entries of")
            return self._result(_eigen.multiply_entries(self._stored, other._stored), other)
        if not isinstance(other, numbers.Real):
            return NotImplemented
        return self._result(self._stored._replace(values=self._stored.values * float(other)))

    __rmul__ = __mul__

    def __neg__(self) -> SparseMatrix:
        return self * -1.0

    def __matmul__(self, other: Any) -> Any:
        """With a vector, an ndarray for an ndarray and otherwise a NumPy array."""
        if not isinstance(other, SparseMatrix):
            vector = _arguments.read_vector("the vector", other, self.m)
            return _arguments.vector_like(other, _eigen.apply(self._stored, vector), self.dtype)
        if self.m != other.n:
            raise ValueError(f"cannot multiply matrices of shapes {self.shape} and {other.shape}")
        return self._result(_eigen.multiply(self._stored, other._stored), other)

    def transpose(self) -> SparseMatrix:
        """A new matrix with this one's rows as its columns."""
        return self._result(_eigen.transpose(self._stored))

    def __reduce__(self) -> Reduced:
        height, *arrays = self._stored
        starts, rows, values = (
            np.asarray(array, kind).tobytes()
            for array, kind in zip(arrays, _STORED_TYPES, strict=True)
        )
        return reduced(
            "sparse matrix", self.dtype, self._storage_format, height, starts, rows, values
        )

    def __copy__(self) -> SparseMatrix:
        return self._result(self._stored)

    def build_from_ndarray(self, ndarray: Any) -> None:
        """Replaces the entries by the sum of triplets, each a row, a column and a value."""
        given = _arguments.real_array("the triplets", ndarray)
        if given.size % 3 or (given.ndim > 1 and given.shape[-1] != 3):
            raise ValueError(f"an array of shape {given.shape} is not a list of triplets")
        rows, columns, values = given.reshape(-1, 3).T
        if not all(np.array_equal(indices, np.round(indices)) for indices in (rows, columns)):
            raise ValueError("the row and the column of a triplet must be whole numbers")
        self._stored = _rounded(from_triplets(self.shape, rows, columns, values), self.dtype)

    @staticmethod
    def from_scipy(matrix: Any, dtype: Any = None) -> SparseMatrix:
        """A copy of any `scipy.sparse` matrix or array. float32 gives f32, and other reals f64."""
        sparse = extras.require("scipy.sparse", "SparseMatrix.from_scipy")
        if not sparse.issparse(matrix) or matrix.ndim != 2:
            raise TypeError(f"from_scipy() needs a 2-D scipy.sparse matrix, not {matrix!r}")
        entries = matrix.tocoo()
        values = _arguments.real_array("the matrix", entries.data)
        if dtype is None:
            dtype = f32 if values.dtype == np.float32 else f64
        shape = _arguments.matrix_shape(*matrix.shape)
        return SparseMatrix._of(
            from_triplets(shape, entries.row, entries.col, values),
            _arguments.real_type(dtype),
            "row_major" if matrix.format == "csr" else "col_major",
        )

    def to_scipy(self) -> Any:
        """A copy as a `csc_array`, or as a `csr_array` if the storage format is "row_major"."""
        sparse = extras.require("scipy.sparse", "SparseMatrix.to_scipy")
        _, starts, rows, values = self._stored
        # Several of SciPy's solvers take 32-bit indices only.
        index = np.int32 if len(rows) < 2**31 else np.int64
        parts = values.astype(self.dtype.numpy), rows.astype(index), starts.astype(index)
        result = sparse.csc_array(parts, self.shape)
        return result.tocsr() if self._storage_format == "row_major" else result

    def to_numpy(self) -> NDArray[Any]:
        """A dense copy."""
        dense = np.zeros(self.shape, self.dtype.numpy)
        dense[self._stored.rows, self._stored.columns()] = self._stored.values
        return dense

    def mmwrite(self, filename: str | os.PathLike[str]) -> None:
        """Saves it in the Matrix Market format, with enough digits to restore every value."""
        stored = self._stored
        values = stored.values.astype(self.dtype.numpy)
        with open(os.fspath(filename), "w", encoding="ascii") as file:
            file.write("%%MatrixMarket matrix coordinate real general\n")
            file.write(f"{self.n} {self.m} {len(values)}\n")
            entries = zip(stored.rows + 1, stored.columns() + 1, values, strict=True)
            file.writelines(f"{row} {column} {value!s}\n" for row, column, value in entries)

    def __repr__(self) -> str:
        return (
            f"<ti.linalg.SparseMatrix of {self.dtype}, shape={self.shape}, "
            f"{len(self._stored.values)} stored entries>"
        )

    def __str__(self) -> str:
        if self.n * self.m > _MOST_ENTRIES_SHOWN:
            return repr(self)
        texts = [[f"{value:g}" for value in row] for row in self.to_numpy()]
        width = max(len(text) for row in texts for text in row)
        return "\n".join(f"[{', '.join(text.rjust(width) for text in row)}]" for row in texts)


def square_matrix(given: Any) -> Compressed:
    """The entries of what a solver is given."""
    if not isinstance(given, SparseMatrix):
        raise TypeError(f"this solver needs a ti.linalg.SparseMatrix, not {type(given).__name__}")
    if given.n != given.m:
        raise ValueError(f"a solver needs a square matrix, not one of shape {given.shape}")
    return given._stored


@rebuilds("sparse matrix")
def _rebuild_matrix(
    dtype: DataType, storage_format: str, height: int, *arrays: bytes
) -> SparseMatrix:
    parts = (
        np.frombuffer(each, kind).copy() for each, kind in zip(arrays, _STORED_TYPES, strict=True)
    )
    return SparseMatrix._of((height, *parts), dtype, storage_format)
