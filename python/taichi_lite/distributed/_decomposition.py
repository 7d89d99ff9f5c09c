"""`Decomposition`: a grid of which each rank holds one block."""

from __future__ import annotations

import operator
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.scope import require_python_scope
from taichi_lite._language.directives import NdRange
from taichi_lite._storage import declaration
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import as_integers
from taichi_lite._storage.struct_field import StructField
from taichi_lite.distributed._blocks import Sizes, cut
from taichi_lite.distributed._halos import Halos
from taichi_lite.distributed._world import GATHER_TAG, rank, size, world

# MPI counts in 32 bits.
_MOST_BYTES_AT_ONCE = 2**30


def _for_each_axis(name: str, given: Any, axes: int, least: int) -> Sizes:
    if np.asarray(given).dtype == bool:
        given = np.asarray(given, int).tolist()
    values = as_integers(given, name) * (1 if np.ndim(given) else axes)
    if len(values) != axes or min(values) < least:
        raise ValueError(
            f"{name} must have a value of at least {least} for each of {axes} axes, not {given!r}"
        )
    return values


def _pieces(array: NDArray[Any]) -> list[NDArray[np.uint8]]:
    data, step = array.reshape(-1).view(np.uint8), _MOST_BYTES_AT_ONCE
    return [data[first : first + step] for first in range(0, len(data), step)]


class Decomposition:
    """Cuts a grid into a block for each rank, with `halo` more cells on every side.

    `halo` and `periodic` are given once or for each axis. `ranks` is the number of blocks along
    each axis. Every rank must make it, and call `exchange`, `accumulate` and `gather`, together.
    """

    def __init__(self, shape: Any, halo: Any = 1, periodic: Any = False, ranks: Any = None) -> None:
        require_python_scope("ti.distributed.Decomposition()")
        shape = as_integers(shape, "the shape")
        if not shape or min(shape) < 1:
            raise ValueError(f"the shape needs an axis, and a cell on each, but is {shape}")
        halo = _for_each_axis("halo", halo, len(shape), 0)
        periodic = tuple(map(bool, _for_each_axis("periodic", periodic, len(shape), 0)))
        if ranks is not None:
            ranks = _for_each_axis("ranks", as_integers(ranks, "ranks"), len(shape), 1)
        if max(shape) + 2 * max(halo) >= 2**31:
            raise ValueError(f"the indices of the shape {shape} do not fit in 32 bits")
        self._world = world()
        if self._world is not None:
            arguments = f"{shape=}, {halo=}, {periodic=}, {ranks=}"
            self._world.agree("ti.distributed.Decomposition()", arguments)
        self._blocks = cut(shape, halo, periodic, size(), ranks)
        self._begin, self._end = self._blocks.bounds(rank())
        axes = zip(self._begin, self._end, halo, strict=True)
        self._padded_shape = tuple(end - begin + 2 * width for begin, end, width in axes)
        self._halos: weakref.WeakKeyDictionary[GridField, Halos] = weakref.WeakKeyDictionary()

    @property
    def shape(self) -> Sizes:
        """The extent of each axis of the whole grid."""
        return self._blocks.shape

    @property
    def ranks(self) -> Sizes:
        """The number of blocks along each axis."""
        return self._blocks.ranks

    @property
    def begin(self) -> Sizes:
        """The first index of this rank's block."""
        return self._begin

    @property
    def end(self) -> Sizes:
        """One past the last index of this rank's block, on each axis."""
        return self._end

    def owned(self) -> NdRange:
        """The `ti.ndrange` of this rank's block, without its halo."""
        return NdRange(*zip(self._begin, self._end, strict=True))

    def field(self, dtype: Any, **options: Any) -> Any:
        """A `ti.field` for this rank's block and its halo, with the indices of the whole grid."""
        offset = tuple(map(operator.sub, self._begin, self._blocks.halo))
        return declaration.field(dtype, self._padded_shape, offset=offset, **options)

    def _grids(self, operation: str, fields: tuple[Any, ...]) -> list[GridField]:
        require_python_scope(operation)
        grids: list[GridField] = []
        for field in fields:
            if not isinstance(field, (GridField, StructField)):
                raise TypeError(f"{operation} takes fields, not {type(field).__name__}")
            grids += field._grids() if isinstance(field, StructField) else [field]
        for grid in grids:
            grid._host_view()
            if grid not in self._halos and grid.shape != self._padded_shape:
                raise ValueError(
                    f"{operation} needs a field of shape {self._padded_shape}, as made by "
                    f"Decomposition.field(), not one of shape {grid.shape}"
                )
        return grids

    def _begin_swap(self, operation: str, fields: tuple[Any, ...]) -> list[tuple[Halos, GridField]]:
        grids = self._grids(operation, fields)
        for grid in grids:
            if grid not in self._halos:
                self._halos[grid] = Halos(self._world, self._blocks, grid)
        if self._world is not None:
            self._world.begin(operation)
        return [(self._halos[grid], grid) for grid in grids]

    def exchange(self, *fields: Any) -> None:
        """Fills each halo cell, corners included, with the value that its owner has."""
        refuse_derivatives("Decomposition.exchange()", *fields)
        for halos, grid in self._begin_swap("Decomposition.exchange()", fields):
            halos.exchange(grid)

    def accumulate(self, *fields: Any) -> None:
        """The reverse of `exchange`: adds each halo cell to its owner's, and sets it to zero."""
        refuse_derivatives("Decomposition.accumulate()", *fields)
        for halos, grid in self._begin_swap("Decomposition.accumulate()", fields):
            halos.accumulate(grid)

    def gather(self, field: Any, root: int = 0) -> Any:
        """On rank `root`, the whole grid as `to_numpy` would give it. On the others, None."""
        operation = "Decomposition.gather()"
        grids = self._grids(operation, (field,))
        if not 0 <= operator.index(root) < size():
            raise ValueError(f"root must be a rank from 0 to {size() - 1}, not {root}")
        if self._world is not None:
            kinds = ", ".join(f"{grid.dtype}{list(grid._element_shape) or ''}" for grid in grids)
            self._world.agree(operation, f"root={root} and {kinds} in {self._blocks}")
        if isinstance(field, StructField):
            members = field._map(lambda grid: self._gather(grid, root))
            return members if rank() == root else None
        return self._gather(field, root)

    def _gather(self, grid: GridField, root: int) -> NDArray[Any] | None:
        inside = (slice(width, -width or None) for width in self._blocks.halo)
        own = np.ascontiguousarray(grid.to_numpy()[tuple(inside)])
        if self._world is None:
            return own
        communicator = self._world.communicator
        if rank() != root:
            for piece in _pieces(own):
                communicator.Send(piece, root, GATHER_TAG)
            return None
        element_shape = own.shape[len(self.shape) :]
        whole = np.empty(self.shape + element_shape, own.dtype)
        for sender in range(size()):
            place = whole[tuple(map(slice, *self._blocks.bounds(sender)))]
            block = own if sender == root else np.empty(place.shape, own.dtype)
            if sender != root:
                for piece in _pieces(block):
                    communicator.Recv(piece, sender, GATHER_TAG)
            place[...] = block
        return whole

    def __repr__(self) -> str:
        return (
            f"<Decomposition of {self.shape} into {self.ranks} blocks: {self.begin} to {self.end}>"
        )
