"""Ndarrays on memory that exists already, so that the same scalars can have several shapes."""

from __future__ import annotations

import math

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType
from taichi_lite._storage.description import Component
from taichi_lite._storage.ndarray import Ndarray, ndarray_of_view


def byte_size(dtype: DataType) -> int:
    return max(dtype.bits // 8, 1)


def array_on(
    memory: _core.Allocation,
    dtype: DataType,
    shape: tuple[int, ...],
    element_shape: tuple[int, ...] = (),
    first: int = 0,
) -> Ndarray:
    """A contiguous array that starts `first` scalars into the memory."""
    size, components = byte_size(dtype), math.prod(element_shape)
    if (first + math.prod(shape) * components) * size > memory.bytes:
        raise ValueError(f"{memory.bytes} bytes cannot hold an array of shape {shape}")
    levels = [
        (axis, 1, extent, math.prod(shape[axis + 1 :]) * components * size)
        for axis, extent in enumerate(shape)
    ]
    places = [
        Component(memory, memory.bytes, (first + k) * size, tuple(levels))
        for k in range(components)
    ]
    core, origin = _runtime.current().core, [0] * len(shape)
    return ndarray_of_view(_core.FieldView(core, dtype.code, element_shape, shape, origin, places))
