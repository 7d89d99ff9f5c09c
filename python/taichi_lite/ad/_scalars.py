"""Carries derivatives through a kernel's scalar arguments and its results.

In `scale(x, 1 / norm(x))`, both pass through an array of the kernel's, and have the derivatives of
its elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_lite._base.dtypes import f64
from taichi_lite._storage.ndarray import ScalarNdarray
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import leaf_types
from taichi_lite.ad._launch import Launch, lasting_values
from taichi_lite.ad._numbers import Numbers


def _float_flags(value_type: Any) -> list[bool]:
    leaves = leaf_types(value_type)
    return [dtype.is_float for dtype, shape in leaves for _ in range(math.prod(shape))]


def may_hold_floats(template: Any) -> bool:
    return isinstance(template, (float, np.floating, list, tuple, Matrix))


def tracked_arguments(launch: Launch, numbers: Numbers) -> dict[int, list[Any]]:
    """The scalars of each argument that has a derivative, by its position."""
    analysis, tracked, has_floats = launch.analysis, {}, False
    for position in analysis.by_value:
        value, parameter = launch.given[position], analysis.parameters[position]
        if type(value) is int:
            continue
        scalars = [value] if type(value) is float else numbers.flatten(value, parameter.annotation)
        if any(map(numbers.is_tracked, scalars)):
            tracked[position] = scalars
        if any(isinstance(scalar, (float, np.floating)) for scalar in scalars):
            has_floats = True
    for position in analysis.templates:
        if numbers.is_tracked(value := launch.given[position]):
            problem = "has a derivative, which a template cannot pass on; annotate it with float"
            raise analysis.parameters[position].refusal(value, problem)
        has_floats = has_floats or may_hold_floats(value)
    if has_floats:
        numbers.check_constant(f"an argument of {analysis.name}()", analysis.non_arrays)
    return tracked


class Scalars:
    """The array. Call its methods with the recorder active, so that this sees what they do."""

    def __init__(self, launch: Launch, tracked: dict[int, list[Any]]) -> None:
        analysis = launch.analysis
        parameters: list[int] = []
        self._inputs: list[tuple[Any, bool]] = []
        for position, scalars in tracked.items():
            value_type, first = (
                analysis.parameters[position].value_type,
                analysis.traced.parameters[position],
            )
            assert first is not None
            parameters += range(first, first + len(list(leaf_types(value_type))))
            self._inputs += zip(scalars, _float_flags(value_type), strict=True)
        self._outputs = [
            flag for each in analysis.traced.result_types for flag in _float_flags(each)
        ]
        self.array = ScalarNdarray(f64, len(self._inputs) + len(self._outputs))
        self.function = analysis.with_scalars(parameters)
        self.arguments = (*lasting_values(analysis, launch.given), self.array)

    def write_arguments(self, is_tracked: Callable[[Any], bool]) -> None:
        for k, (scalar, is_float) in enumerate(self._inputs):
            if is_tracked(scalar):
                self.array[k] = scalar
            elif is_float:
                self.array._host_view().write(k, 0, scalar)

    def read_result(self, plain: Any, numbers: Numbers) -> Any:
        if not any(self._outputs):
            return plain
        several = isinstance(plain, list)
        parts = tuple(plain) if several else (plain,)
        scalars = [scalar for part in parts for scalar in numbers.flatten(part)]
        for k, is_float in enumerate(self._outputs):
            if is_float:
                scalars[k] = self.array[len(self._inputs) + k]
        rebuilt = numbers.unflatten(parts, scalars)
        return list(rebuilt) if several else rebuilt[0]
