"""The entries of a vector or matrix, where they are floats with derivatives, held as objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.number import constant, derived, is_tracked


def for_each(function: Callable[..., Any], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Calls it for each entry. A ufunc would turn floats with derivatives into plain ones."""
    entries = np.broadcast(*arrays)
    return np.array([function(*each) for each in entries], object).reshape(entries.shape)


def has_expired(objects: NDArray[Any]) -> bool:
    """Whether these are all floats, none of which has a derivative any more."""
    return all(isinstance(each, float) and not is_tracked(each) for each in objects.flat)


def python_number(value: object) -> Any:
    return value.item() if isinstance(value, (np.generic, np.ndarray)) else value


def tracked_determinant(entries: NDArray[Any]) -> float:
    """Its slopes are the cofactors, which a singular matrix has too."""
    values = for_each(constant, entries).astype(np.float64)
    cofactors = [
        (-1) ** (i + j) * float(np.linalg.det(np.delete(np.delete(values, i, 0), j, 1)))
        for i, j in np.ndindex(values.shape)
    ]
    return derived(float(np.linalg.det(values)), list(entries.flat), cofactors)


def tracked_inverse(entries: NDArray[Any]) -> NDArray[Any]:
    inverse = np.linalg.inv(for_each(constant, entries).astype(np.float64))
    result, operands = np.empty(inverse.shape, object), list(entries.flat)
    for i, j in np.ndindex(inverse.shape):
        slopes = -np.outer(inverse[i], inverse[:, j])
        result[i, j] = derived(float(inverse[i, j]), operands, slopes.ravel().tolist())
    return result
