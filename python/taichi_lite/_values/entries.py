"""Arithmetic on the array inside a vector or matrix, by Python's rules where NumPy's differ."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.host_arrays import exact_array
from taichi_lite._base.number import (
    Number,
    Real,
    active_numbers,
    constant,
    evaluate,
    holds_tracked,
)
from taichi_lite._base.number_arrays import (
    for_each,
    python_number,
)

# Python's own versions of these raise, or give a complex number, where NumPy's give inf or NaN.
_UFUNCS: dict[Callable[..., object], np.ufunc] = {
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
}


def widened(entries: NDArray[Any]) -> NDArray[Any]:
    """The entries in the type that computes as Python's own numbers do."""
    if entries.dtype.kind == "f":
        return entries.astype(np.float64, copy=False)
    if entries.dtype.kind in "iu" and entries.dtype != np.uint64:
        return entries.astype(np.int64, copy=False)
    return entries


def array_of(numbers: Sequence[object]) -> NDArray[Any]:
    """Nested lists as an array. Floats with derivatives stay in it as objects."""
    if active_numbers() is not None and holds_tracked(objects := np.array(numbers, object)):
        exact_array(for_each(constant, objects).tolist())  # raises if the rows differ in length
        return for_each(lambda entry: float(entry) if isinstance(entry, int) else entry, objects)
    return exact_array(numbers)


def number_of(entry: Real | NDArray[Any]) -> float:
    """A scalar as Python's own number, which keeps its derivative if it has one."""
    number: float = entry if type(entry) is Number else np.asarray(entry).item()
    return number


def as_numbers(entries: NDArray[Any]) -> NDArray[Any]:
    return entries.astype(np.float64) if entries.dtype.kind == "O" else entries


def counting(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """Operands for arithmetic as in Python, where booleans count and integers never wrap."""
    if any(map(holds_tracked, arrays)):
        return [array.astype(object) for array in arrays]
    if any(array.dtype.kind == "f" for array in arrays):
        return [array.astype(np.float64, copy=False) for array in arrays]
    return [(a.astype(np.int64) if a.dtype.kind == "b" else a).astype(object) for a in arrays]


def array_operator(function: Callable[..., Any]) -> Callable[[NDArray[Any], NDArray[Any]], Any]:
    """One of Python's binary operators, for two arrays of entries."""
    is_logical = function in (operator.and_, operator.or_, operator.xor)
    divides = function in (operator.truediv, operator.floordiv, operator.mod)

    def compute(left: NDArray[Any], right: NDArray[Any]) -> Any:
        if function in _UFUNCS and (holds_tracked(left) or holds_tracked(right)):
            return for_each(
                lambda x, y: python_number(evaluate(_UFUNCS[function], x, y)), left, right
            )
        if is_logical and left.dtype.kind == right.dtype.kind == "b":
            return function(left, right)
        if divides and not right.all():  # as in a kernel, this raises nothing
            return function(as_numbers(left), as_numbers(right))
        return function(*counting(left, right))

    return compute


def extreme(ufunc: np.ufunc, entries: NDArray[Any]) -> float:
    if holds_tracked(entries):
        return number_of(functools.reduce(functools.partial(evaluate, ufunc), entries.flat))
    return number_of(ufunc.reduce(entries, axis=None))
