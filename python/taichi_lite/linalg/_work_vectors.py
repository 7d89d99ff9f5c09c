"""The vectors of a matrix-free solver, and the kernels on them.

A work vector has the shape of the unknowns, for the user's operator, and a flat view, for the
kernels here. Those are therefore compiled once for each type. Sums are in f64, and no kernel waits
for the host unless it returns one.
"""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

from taichi_lite import _runtime
from taichi_lite._base.dtypes import f64
from taichi_lite._kernels.decorators import kernel
from taichi_lite._language import ops
from taichi_lite._storage.declaration import field
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.reshaping import array_on, byte_size
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite.types import ndarray

_Flat: Any = ndarray(ndim=1)
_Real: Any = f64


class WorkVector(NamedTuple):
    shaped: Grid
    flat: Ndarray


def _work_vector(like: Grid) -> WorkVector:
    dtype, element_shape = like.dtype, like._element_shape
    count = math.prod(like.shape + element_shape)
    shaped: Any
    if isinstance(like, GridField):
        element = MatrixType(element_shape, dtype) if element_shape else dtype
        shaped = field(element, like.shape, offset=like._own_storage().origin or None)
        memory = shaped._own_storage().components[0].allocation
    else:
        memory = _runtime.current().core.allocate(count * byte_size(dtype))
        shaped = array_on(memory, dtype, like.shape, element_shape)
    return WorkVector(shaped, array_on(memory, dtype, (count,)))


# An operator is compiled for each field that it is given, so the same ones serve every solve.
_kept: weakref.WeakKeyDictionary[Grid, list[WorkVector]] = weakref.WeakKeyDictionary()


def work_vectors(unknowns: Grid, count: int) -> list[WorkVector]:
    """Zeroed vectors that are like `unknowns`, and live as long."""
    vectors = _kept.setdefault(unknowns, [])
    vectors += [_work_vector(unknowns) for _ in range(count - len(vectors))]
    for vector in vectors[:count]:
        vector.flat.fill(0)
    return vectors[:count]


@kernel
def dot(left: _Flat, right: _Flat) -> _Real:
    total = f64(0.0)
    for i in left:
        total += ops.cast(left[i], f64) * right[i]
    return total


@kernel
def subtract(target: _Flat, factor: _Real, source: _Flat) -> _Real:
    """Takes `factor * source` from the target, and gives the square of what is left."""
    total = f64(0.0)
    for i in target:
        value = target[i] - ops.cast(factor, target.dtype) * source[i]
        target[i] = value
        total += ops.cast(value, f64) * value
    return total


@kernel
def add(target: _Flat, factor: _Real, source: _Flat) -> None:
    for i in target:
        target[i] = target[i] + ops.cast(factor, target.dtype) * source[i]


@kernel
def turn(direction: _Flat, factor: _Real, residual: _Flat) -> None:
    for i in direction:
        direction[i] = residual[i] + ops.cast(factor, direction.dtype) * direction[i]
