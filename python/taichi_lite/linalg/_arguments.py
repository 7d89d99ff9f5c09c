"""Checks what the sparse classes are given, and gives vectors back in the kind that came."""

from __future__ import annotations

import numbers
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import dtypes
from taichi_lite._base.dtypes import DataType, f32, f64
from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._interop import pytorch
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray
from taichi_lite.linalg._compressed import Values

_MOST_ROWS = 2**31 - 1


def real_type(dtype: Any) -> DataType:
    if not dtypes.is_scalar_type(dtype) or dtypes.scalar_type(dtype) not in (f32, f64):
        raise TypeError(f"ti.linalg supports the types ti.f32 and ti.f64, not {dtype!r}")
    return dtypes.scalar_type(dtype)


def choice(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def storage_format(value: Any) -> str:
    return choice("storage_format", value, "col_major", "row_major")


def count(name: str, value: Any, least: int = 0, most: int = 2**56) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be between {least} and {most}, not {value}")
    return operator.index(value)


def matrix_shape(rows: Any, columns: Any) -> tuple[int, int]:
    """With no number of columns, the matrix is square."""
    return (
        count("the number of rows", rows, 1, _MOST_ROWS),
        count("the number of columns", rows if columns is None else columns, 1, _MOST_ROWS),
    )


def tolerance(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number of at least 0, not {value!r}")
    return float(value)


def real_array(name: str, given: Any) -> NDArray[Any]:
    refuse_derivatives("ti.linalg", given)
    if isinstance(given, Grid):
        return given.to_numpy()
    values = pytorch.to_array(given) if pytorch.is_tensor(given) else np.asarray(given)
    if values.dtype.kind not in "biuf":
        kind = f"an array of {values.dtype}" if values.ndim else type(given).__name__
        raise TypeError(f"{name} must be a field, an ndarray or an array of reals, not {kind}")
    return values


def read_vector(name: str, given: Any, length: int) -> Values:
    values = real_array(name, given)
    if values.shape != (length,):
        raise ValueError(f"{name} must have the shape ({length},), not {values.shape}")
    return np.ascontiguousarray(values, np.float64)


def rounded(values: Values, dtype: DataType) -> NDArray[Any]:
    """A copy in that type, in which every finite value is still finite."""
    with np.errstate(over="ignore"):
        result = values.astype(dtype.numpy)
    if (is_lost := np.isinf(result) & np.isfinite(values)).any():
        raise OverflowError(f"{values[is_lost][0]:g} is too large for ti.{dtype}; use ti.f64")
    return result


def vector_like(given: Any, values: Values, dtype: DataType) -> Any:
    """An ndarray for an ndarray, and a NumPy array for anything else."""
    array = rounded(values, dtype)
    if not isinstance(given, Ndarray):
        return array
    result = ScalarNdarray(dtype, len(array))
    result.from_numpy(array)
    return result
