"""Copies of NumPy arrays and tensors, which Python may change without a tape's knowledge."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_lite._interop import pytorch
from taichi_lite._storage.shadows import shadow_of


def can_copy(array: Any) -> bool:
    return isinstance(array, np.ndarray) or pytorch.is_tensor(array)


def _layout_of(array: Any) -> tuple[int, Sequence[int], Sequence[int], int]:
    """The address, the extents, the strides in bytes and the size of a scalar."""
    if isinstance(array, np.ndarray):
        return array.__array_interface__["data"][0], array.shape, array.strides, array.itemsize
    size = array.element_size()
    return array.data_ptr(), array.shape, [stride * size for stride in array.stride()], size


def identity_of(array: Any) -> object:
    """Equal for two views of the same elements."""
    if not can_copy(array):
        return id(array)
    address, extents, strides, _ = _layout_of(array)
    return address, array.dtype, tuple(extents), tuple(strides)


def span_of(array: Any) -> tuple[int, int]:
    """The first address and the one after the last. For other objects, that of the object."""
    if not can_copy(array):
        return id(array), id(array) + 1
    address, extents, strides, size = _layout_of(array)
    reaches = [(n - 1) * stride for n, stride in zip(extents, strides, strict=True)]
    below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return (address + below, address + above + size) if all(extents) else (0, 0)


def holds_floats(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return bool(array.dtype.kind == "f")
    return pytorch.is_tensor(array) and bool(array.is_floating_point())


def read_number(array: Any, address: Sequence[int]) -> float | None:
    component, *indices = address
    if not can_copy(array) or not all(map(range.__contains__, map(range, array.shape), indices)):
        return None
    return float(_plain(array)[(*indices, ...)].reshape(-1)[component])


def _plain(array: Any) -> Any:
    return np.asarray(array) if isinstance(array, np.ndarray) else pytorch.detached(array)


def are_equal(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray):
        bits = f"u{left.itemsize}"
        return bool(np.array_equal(left.view(bits), right.view(bits)))
    return bool(left.equal(right))


class Part(NamedTuple):
    """A copy of some elements of an array."""

    array: Any
    where: tuple[Any, ...]
    values: Any

    @classmethod
    def of(cls, array: Any, box: Sequence[tuple[int, int]]) -> Part:
        where = (*(slice(*axis) for axis in box), ...)
        values = _plain(array)[where]
        return cls(array, where, values.copy() if isinstance(array, np.ndarray) else values.clone())

    def is_current(self) -> bool:
        return are_equal(_plain(self.array)[self.where], self.values)

    def restore(self) -> None:
        _plain(self.array)[self.where] = self.values


class Copies:
    """The parts that the backward pass reads. An array that stays the same is copied once."""

    def __init__(self) -> None:
        self._latest: dict[object, Part] = {}
        self._stand_ins: dict[object, Any] = {}

    def keep(self, array: Any, box: Sequence[tuple[int, int]]) -> Part:
        key = identity_of(array)
        latest = self._latest.get(key)
        if (
            latest is not None
            and latest.where[:-1] == tuple(slice(*axis) for axis in box)
            and latest.is_current()
        ):
            return latest._replace(array=array)
        self._latest[key] = Part.of(array, box)
        return self._latest[key]

    def stand_in(self, part: Part) -> Any:
        """An array like the part's own, with its gradient, that holds the copied elements."""
        array, values = part.array, part.values
        if math.prod(values.shape) != math.prod(array.shape):
            key = identity_of(array)
            if key not in self._stand_ins:
                library = np if isinstance(array, np.ndarray) else sys.modules["torch"]
                self._stand_ins[key] = library.empty_like(_plain(array))
            values = self._stand_ins[key]
            values[part.where] = part.values
        if pytorch.is_tensor(array):
            values = pytorch.detached(values)
            values.grad = shadow_of(array, "grad")
        return values
