"""What `x[i]` gives in Python for a field of vectors or matrices, so that `x[i].y = 1` works."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.dtypes import BY_NUMPY, DataType
from taichi_lite._base.host_arrays import check_range
from taichi_lite._base.number import (
    Number,
)
from taichi_lite._values.entries import widened
from taichi_lite._values.matrix import EntryKey, Matrix, Vector


def stored_entries(numbers: list[float], shape: tuple[int, ...], dtype: DataType) -> NDArray[Any]:
    """The entries of a matrix whose numbers were read from a field of this dtype."""
    kind = object if type(numbers[0]) is Number else dtype.numpy
    return widened(np.array(numbers, kind).reshape(shape))


class _LinkedMatrix(Matrix):
    __slots__ = ("_dtype", "_read", "_shape", "_write")
    _shape: tuple[int, ...]
    _dtype: DataType
    _read: Callable[[], list[float]]
    _write: Callable[[dict[int, float]], None]

    def get_shape(self) -> tuple[int, ...]:
        return self._shape

    def _values(self) -> NDArray[Any]:
        return stored_entries(self._read(), self._shape, self._dtype)

    def _store(self, key: EntryKey, value: NDArray[Any]) -> None:
        check_range(value, BY_NUMPY[np.dtype(self._dtype.numpy)])
        components = np.arange(math.prod(self._shape)).reshape(self._shape)[key]
        values = np.broadcast_to(value, np.shape(components))
        self._write(dict(zip(np.ravel(components).tolist(), values.ravel().tolist(), strict=True)))


class _LinkedVector(_LinkedMatrix, Vector):
    __slots__ = ()


def linked_matrix(
    shape: tuple[int, ...],
    dtype: DataType,
    read: Callable[[], list[float]],
    write: Callable[[dict[int, float]], None],
) -> Matrix:
    """An element of a field or an ndarray, which shows and changes the memory behind it.

    `read()` gives the entries in row-major order, and `write({component: number})` sets some.
    """
    matrix = object.__new__(_LinkedVector if len(shape) == 1 else _LinkedMatrix)
    object.__setattr__(matrix, "_shape", shape)
    object.__setattr__(matrix, "_dtype", dtype)
    object.__setattr__(matrix, "_read", read)
    object.__setattr__(matrix, "_write", write)
    return matrix
