"""Converts between NumPy arrays and the scalars that a device stores."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._dtypes import DataType, bf16


def empty_stored(shape: tuple[int, ...], dtype: DataType) -> NDArray[Any]:
    """Room for stored scalars. NumPy has no bf16, so those travel as their bits."""
    return np.empty(shape, np.uint16 if dtype is bf16 else dtype.numpy)


def from_stored(stored: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    if dtype is not bf16:
        return stored
    bits = stored.astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def _to_bf16_bits(values: NDArray[Any]) -> NDArray[Any]:
    single = values.astype(np.float32)
    bits = single.view(np.uint32)
    # Rounding to odd on the way to f32 keeps the second rounding from meeting a false tie.
    fits_a_double = values.itemsize < 8 or values.dtype == np.float64
    exact = values.astype(np.float64 if fits_a_double else np.longdouble)
    bits = (bits - (np.abs(single) > np.abs(exact))) | (single != exact)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(single), 0x7FC0, rounded).astype(np.uint16)


def cast_array(values: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    """A C-contiguous copy of the values as `dtype` holds them, in the NumPy type that shows it."""
    if dtype is bf16:
        return from_stored(to_stored(values, dtype), dtype).reshape(values.shape)
    return values.astype(dtype.numpy, order="C")


def to_stored(values: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    """A C-contiguous array of the values cast to `dtype`; the same one if it is that already."""
    if values.dtype.kind not in "biuf":
        raise TypeError(f"cannot store an array of dtype {values.dtype} as {dtype}")
    with np.errstate(all="ignore"):
        if dtype is bf16:
            return _to_bf16_bits(values.reshape(-1))
        return np.ascontiguousarray(values, dtype.numpy)
