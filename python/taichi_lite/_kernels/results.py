"""Turns the numbers that a launch returns into vectors, matrices, structs and lists of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from taichi_lite._language.contract import TracedKernel
from taichi_lite._values.matrix import matrix_of
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType, ValueType, struct_of


def _reader(value_type: ValueType) -> Callable[[Iterator[float]], object]:
    # The members are read now, since the program may change them once the kernel is compiled.
    if isinstance(value_type, StructType):
        readers = {name: _reader(member) for name, member in value_type.members.items()}
        return lambda numbers: struct_of(
            {name: read(numbers) for name, read in readers.items()}, value_type
        )
    if not isinstance(value_type, MatrixType):
        return next
    shape, dtype = value_type.get_shape(), value_type.dtype.numpy
    return lambda numbers: matrix_of(
        np.array(list(itertools.islice(numbers, math.prod(shape))), dtype).reshape(shape)
    )


def rebuilder_for(
    result_types: tuple[ValueType, ...], as_list: bool
) -> Callable[[list[float]], object] | None:
    """What makes the returned values of the numbers in the result slots, unless one is all."""
    if not as_list and not any(isinstance(t, (MatrixType, StructType)) for t in result_types):
        return None
    readers = [_reader(value_type) for value_type in result_types]

    def rebuild(numbers: list[float]) -> object:
        remaining = iter(numbers)
        values = [read(remaining) for read in readers]
        return values if as_list else values[0]

    return rebuild


def rebuilder(traced: TracedKernel) -> Callable[[list[float]], object] | None:
    return rebuilder_for(traced.result_types, traced.returns_tuple)
