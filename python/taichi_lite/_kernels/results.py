"""Turns the numbers that a launch returns into vectors, matrices, structs and lists of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from taichi_lite._language.contract import TracedKernel
from taichi_lite._values.matrix import matrix_of
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType, ValueType, struct_of


def rebuild_results(
    result_types: tuple[ValueType, ...], as_list: bool, numbers: list[float]
) -> object:
    """The returned values, from the numbers in the result slots."""
    remaining = iter(numbers)

    def build(value_type: ValueType) -> object:
        if isinstance(value_type, StructType):
            members = {name: build(t) for name, t in value_type.members.items()}
            return struct_of(members, value_type)
        if not isinstance(value_type, MatrixType):
            return next(remaining)
        shape = value_type.get_shape()
        entries = [next(remaining) for _ in range(math.prod(shape))]
        return matrix_of(np.array(entries, value_type.dtype.numpy).reshape(shape))

    values = [build(value_type) for value_type in result_types]
    return values if as_list else values[0]


def rebuilder(traced: TracedKernel) -> Callable[[list[float]], object] | None:
    is_compound = any(isinstance(t, (MatrixType, StructType)) for t in traced.result_types)
    if not is_compound and not traced.returns_tuple:
        return None
    return functools.partial(rebuild_results, traced.result_types, traced.returns_tuple)
