"""Moves the faces of a block between neighbours.

The axes take turns, and a face spans the halos of the other axes. Edges and corners therefore
travel in several hops, and no rank talks to a diagonal neighbour.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from taichi_lite._base.dtypes import i32
from taichi_lite._kernels.decorators import kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import Grouped, static
from taichi_lite._storage.field import GridField
from taichi_lite._storage.ndarray import Ndarray, ndarray
from taichi_lite._values.annotations import Template
from taichi_lite._values.matrix import Vector
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite.distributed._blocks import Blocks
from taichi_lite.distributed._parcel import Parcel, call_mpi
from taichi_lite.distributed._world import FIRST_HALO_TAG, World
from taichi_lite.types import ndarray as ndarray_type

_Constant: Any = Template()
_Array: Any = ndarray_type()
_Integer: Any = i32


def _corner(origin: tuple[int, ...], axis: Any, start: Any) -> Any:
    """The first index of a face. Taking the axis at run time lets one kernel serve them all."""
    return Vector([first + ops.select(axis == k, start, 0) for k, first in enumerate(origin)], i32)


@kernel
def _pack(
    field: _Constant,
    origin: _Constant,
    axis: _Integer,
    start: _Integer,
    face: _Array,
    clear: _Constant,
) -> None:
    for index in Grouped(face):
        cell = index + _corner(origin, axis, start)
        face[index] = field[cell]
        if static(clear):
            field[cell] = ops.zero(field[cell])


@kernel
def _unpack(
    field: _Constant,
    origin: _Constant,
    axis: _Integer,
    start: _Integer,
    face: _Array,
    add: _Constant,
) -> None:
    for index in Grouped(face):
        cell = index + _corner(origin, axis, start)
        if static(add):
            field[cell] += face[index]
        else:
            field[cell] = face[index]


class _Side(NamedTuple):
    """One end of an axis that has a neighbour. Starts count from the field's first cell."""

    neighbour: int
    halo_start: int
    border_start: int  # of the block's own cells that the neighbour's halo mirrors
    sent: Ndarray
    received: Ndarray
    # Of the two directions along the axis; both neighbours may be the same rank.
    send_tag: int
    receive_tag: int
    parcels: tuple[Parcel, Parcel] | None  # None if the neighbour is this rank


class Halos:
    """The buffers for one field. It holds no reference to the field."""

    def __init__(self, ranks: World | None, blocks: Blocks, field: GridField) -> None:
        self._ranks = ranks
        self._origin = field._own_storage().origin
        self._axes = [self._sides(blocks, field, axis) for axis in range(len(blocks.shape))]

    def _sides(self, blocks: Blocks, field: GridField, axis: int) -> list[_Side]:
        ranks, width, extent = self._ranks, blocks.halo[axis], field.shape[axis]
        rank = 0 if ranks is None else ranks.rank
        shape = (*field.shape[:axis], width, *field.shape[axis + 1 :])
        element_shape = field._element_shape
        element = MatrixType(element_shape, field.dtype) if element_shape else field.dtype
        starts = (0, width), (extent - width, extent - 2 * width)
        sides = []
        for end, step in enumerate((-1, 1)):
            neighbour = blocks.neighbour(rank, axis, step)
            if neighbour is None or not width:
                continue
            sent, received = ndarray(element, shape), ndarray(element, shape)
            parcels = None
            if ranks is not None and neighbour != rank:
                parcels = Parcel(ranks, sent), Parcel(ranks, received)
            tags = FIRST_HALO_TAG + end, FIRST_HALO_TAG + 1 - end
            sides.append(_Side(neighbour, *starts[end], sent, received, *tags, parcels))
        return sides

    def _swap(self, sides: list[_Side]) -> list[Ndarray]:
        """What each side's neighbour has sent."""
        ranks = self._ranks
        remote = [(side, *side.parcels) for side in sides if side.parcels]
        if ranks is None or not remote:
            return [side.sent for side in reversed(sides)]
        call_mpi(self._transfer, ranks, remote)
        return [received.arrived() for _, _, received in remote]

    @staticmethod
    def _transfer(ranks: World, remote: list[tuple[_Side, Parcel, Parcel]]) -> None:
        mpi, communicator = ranks.mpi, ranks.communicator
        requests = [
            communicator.Irecv(received.incoming(), side.neighbour, side.receive_tag)
            for side, _, received in remote
        ] + [
            communicator.Isend(sent.outgoing(), side.neighbour, side.send_tag)
            for side, sent, _ in remote
        ]
        statuses = [mpi.Status() for _ in requests]
        advice = "every rank must pass the same kinds of field, in the same order"
        try:
            ranks.wait(requests, statuses)
        except mpi.Exception as error:
            raise ValueError(f"a halo could not be received ({error}); {advice}") from error
        for (side, _, received), status in zip(remote, statuses, strict=False):
            if status.count != received.bytes:
                raise ValueError(
                    f"rank {side.neighbour} sent a halo of {status.count} bytes "
                    f"instead of {received.bytes}; {advice}"
                )

    def exchange(self, field: GridField) -> None:
        for axis, sides in enumerate(self._axes):
            for side in sides:
                _pack(field, self._origin, axis, side.border_start, side.sent, False)
            for side, face in zip(sides, self._swap(sides), strict=True):
                _unpack(field, self._origin, axis, side.halo_start, face, False)

    def accumulate(self, field: GridField) -> None:
        for axis, sides in enumerate(self._axes):
            for side in sides:
                _pack(field, self._origin, axis, side.halo_start, side.sent, True)
            for side, face in zip(sides, self._swap(sides), strict=True):
                _unpack(field, self._origin, axis, side.border_start, face, True)
