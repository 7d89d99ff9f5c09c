"""The scalars of a field or an ndarray, in the order of their addresses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from taichi_lite._storage.description import Component, KernelField
from taichi_lite._storage.grid import Grid, unrecorded


def _component_stride(components: Sequence[Component]) -> float:
    """In bytes. Components that share no allocation count as lying one after the other."""
    first, second = components[0], components[min(1, len(components) - 1)]
    return abs(second.offset - first.offset) if first.allocation is second.allocation else math.inf


def scalars_in_memory_order(grid: Grid) -> NDArray[Any]:
    """A flat copy, without gaps. A sparse or quantised field counts as row-major."""
    scalars: NDArray[Any] = unrecorded(Grid.to_numpy, grid).reshape(-1)
    if not isinstance(grid, KernelField) or not scalars.size:
        return scalars
    storage, shown = grid._storage()
    if storage.packings or storage.holders():
        return scalars
    components = storage.components if shown is None else [storage.components[shown]]
    # Each level becomes an axis of its own: first in row-major order, and then by its stride.
    levels = sorted(components[0].levels, key=lambda level: (level[0], -level[1]))
    extents = [*(extent for _, _, extent, _ in levels), len(components)]
    strides = [*(stride for *_, stride in levels), _component_stride(components)]
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return scalars.reshape(extents).transpose(order).reshape(-1)
