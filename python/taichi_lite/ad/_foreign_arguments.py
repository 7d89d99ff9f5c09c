"""Keeps a derivative from being lost, unnoticed, in a kernel's NumPy arrays and tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite.ad import _foreign
from taichi_lite.ad._buffers import Buffers, ForeignBuffer
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._lost_derivatives import LostDerivatives, Parameters
from taichi_lite.ad._tensor_versions import TensorVersions


def _float_arrays(launch: Launch) -> Iterator[tuple[int, int, ForeignBuffer]]:
    """The position, the number and the buffer of each."""
    for position, number in launch.analysis.traced.arrays.items():
        buffer = launch.buffers[number]
        if isinstance(buffer, ForeignBuffer) and _foreign.holds_floats(buffer.array):
            yield position, number, buffer


class ForeignArguments:
    def __init__(self, mode: str, buffers: Buffers, lost: LostDerivatives) -> None:
        self._mode, self._buffers, self._lost = mode, buffers, lost
        self.versions = TensorVersions(mode)

    def note_seed(self, tensor: Any) -> None:
        """Forward mode starts from this one."""
        self.versions.follow(tensor, "the param", is_written=True)
        self._buffers.note_varied(ForeignBuffer(tensor, self._buffers.role))
        self._lost.has_sources = True

    def before(self, launch: Launch) -> None:
        """Finds the arrays that Python has made from values with derivatives."""
        analysis = launch.analysis
        self.versions.check(launch)
        for position, number, buffer in _float_arrays(launch):
            if buffer.viewed and buffer.viewed.is_varied and number in analysis.written:
                raise TaichiRuntimeError(
                    f"ti.ad.{self._mode} cannot differentiate how {analysis.name}() writes "
                    f"'{buffer.name}', a view of a field or an ndarray; pass that itself"
                )
            if buffer.is_varied or not (number in analysis.flows or number in analysis.returned):
                continue
            if loss := self._lost.find(Parameters(analysis.names, (position,))):
                self._buffers.lose(buffer, str(loss.error(self._mode, "this array")))

    def after(self, launch: Launch) -> None:
        """What Python computes from the kernel's outputs will lack their derivatives."""
        self.versions.update()
        positions = []
        for position, number, buffer in _float_arrays(launch):
            if number in launch.analysis.written and launch.is_varied(number):
                self._buffers.note_varied(buffer)
                positions.append(position)
        if positions:
            self._lost.mark_outputs(Parameters(launch.analysis.names, tuple(positions)))
