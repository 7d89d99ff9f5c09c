"""Reads and writes fields, ndarrays, NumPy arrays and tensors alike, through NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._interop import pytorch
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.shadows import shadow_of


def shape_of(value: Any) -> tuple[int, ...]:
    """With the axes of a vector or matrix last."""
    return tuple(value.shape) + (value._element_shape if isinstance(value, Grid) else ())


def read(value: Any) -> NDArray[Any]:
    """A copy."""
    if isinstance(value, Grid):
        return Grid.to_numpy(value)
    return np.array(pytorch.to_array(value) if pytorch.is_tensor(value) else value)


def write(value: Any, numbers: NDArray[Any]) -> None:
    if isinstance(value, Grid):
        value.from_numpy(numbers)
    elif pytorch.is_tensor(value):
        memory = pytorch.detached(value)
        memory.copy_(memory.new_tensor(numbers))
    else:
        value[...] = numbers


def fill(value: Any, number: float) -> None:
    if isinstance(value, Grid):
        value.fill(number)
    else:
        pytorch.detached(value).fill_(number)


def active_scalars(value: Any) -> NDArray[np.int64] | None:
    """Their places in the flattened array of a sparse field. For anything else, None."""
    if isinstance(value, Grid) and (view := value._host_view()).is_sparse:
        return _core.active_scalars(view)
    return None


def is_nonzero(grid: Grid) -> bool:
    if (active := active_scalars(grid)) is None:
        return bool(read(grid).any())
    return bool(_core.read_scalars(grid._host_view(), active).any())


def only_at(active: NDArray[np.int64] | None, numbers: NDArray[Any]) -> NDArray[Any]:
    """Has zeros elsewhere, so that writing it to a derivative activates no cell of the field."""
    if active is None:
        return numbers
    kept = np.zeros(numbers.shape, numbers.dtype)
    kept.flat[active] = numbers.flat[active]
    return kept


def required_shadow(value: Any, role: str, what: str) -> Any:
    if not isinstance(value, (GridField, Ndarray)) and not pytorch.is_tensor(value):
        raise TypeError(
            f"{what} must be a field of scalars, vectors or matrices, an ndarray or a tensor, "
            f"not {type(value).__name__}"
        )
    shadow = shadow_of(value, role)
    if shadow is None:
        option = "requires_grad" if pytorch.is_tensor(value) else f"needs_{role}"
        raise TaichiRuntimeError(f"{what} has no .{role}; make it with {option}=True")
    return shadow
