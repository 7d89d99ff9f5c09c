"""Converts between NumPy arrays and the scalars that a device stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType, bf16, f16, u1

EXACT_IN_A_DOUBLE = 2**53  # as is every integer of a smaller magnitude


def exact_array(numbers: Sequence[object]) -> NDArray[Any]:
    """Nested lists as an array. It holds Python's own numbers where NumPy would round integers."""
    values = np.array(numbers)
    if values.dtype.kind != "f":
        return values
    objects = np.array(numbers, object)
    integers = [each for each in objects.flat if isinstance(each, int)]
    if not integers or max(map(abs, integers)) <= EXACT_IN_A_DOUBLE:
        return values
    is_unsigned = len(integers) == objects.size and min(integers) >= 0
    return objects.astype(np.uint64) if is_unsigned else objects


def refuse_masked(value: object, what: str) -> None:
    """What lies under the mask of a `numpy.ma` array is not the user's data."""
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ValueError(
            f"{what} has masked elements; pass a.filled(value), or a.data to ignore the mask"
        )


def _may_overflow(source: np.dtype[Any], dtype: DataType) -> bool:
    if dtype is u1 or np.can_cast(source, dtype.numpy):
        return False
    return not dtype.is_float or source.kind == "O" or (dtype is f16 and source.kind != "f")


def check_range(values: NDArray[Any], dtype: DataType) -> None:
    """Raises OverflowError unless each value, less any fraction, lies in the range of `dtype`."""
    if not values.size or not _may_overflow(values.dtype, dtype):
        return
    for number in values.flat if values.dtype.kind == "O" else (values.min(), values.max()):
        _core.check_range(float(number) if type(number) is np.longdouble else number, dtype.code)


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
    if values.dtype.kind == "O":
        converted = [dtype.convert(number) for number in values.flat]
        return np.array(converted, dtype.numpy).reshape(values.shape)
    if dtype is bf16:
        return from_stored(to_stored(values, dtype), dtype).reshape(values.shape)
    return values.astype(dtype.numpy, order="C")


def to_stored(values: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    """A C-contiguous array of the values as `dtype`; the same one if it is that already.

    Raises as `check_range` does.
    """
    if values.dtype.kind not in "biuf":
        raise TypeError(f"cannot store an array of dtype {values.dtype} as {dtype}")
    is_narrowing = values.dtype.kind != "f" and _may_overflow(values.dtype, dtype)
    if is_narrowing and not dtype.is_float:
        source = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
        stored = empty_stored(values.shape, dtype)
        if _core.narrow_integers(source, stored):
            return stored
    with np.errstate(all="ignore"):
        if dtype is bf16:
            return _to_bf16_bits(values.reshape(-1))
        check_range(values, dtype)
        return np.ascontiguousarray(values, dtype.numpy)
