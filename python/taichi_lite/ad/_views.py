"""Notices a write through another library's view of a field, as in `np.asarray(y)[:] *= 2`."""

from __future__ import annotations

from typing import Any

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._storage.grid import exported
from taichi_lite.ad._buffers import Box, Buffer, saved_box
from taichi_lite.ad._launch import Launch


def _allocation(buffer: Buffer | None) -> object:
    return buffer and buffer.key and buffer.key[0]


class Views:
    """It copies shared memory that has derivatives, and compares before each use."""

    def __init__(self, mode: str) -> None:
        self._mode = mode
        self._copies: dict[object, list[tuple[Buffer, Any]]] = {}  # by allocation

    def watch(self, buffer: Buffer, box: Box) -> None:
        copy = saved_box(buffer.view, box)
        self._copies.setdefault(_allocation(buffer), []).append((buffer, copy))

    def _check(self, allocation: object) -> None:
        for buffer, copy in self._copies.get(allocation, ()):
            if not copy.is_current():
                raise TaichiRuntimeError(
                    f"ti.ad.{self._mode} cannot differentiate how '{buffer.name}' was changed "
                    "through a view of its memory; use a kernel, an assignment or from_numpy()"
                )

    def check(self, buffer: Buffer) -> None:
        self._check(_allocation(buffer))

    def check_and_forget(self) -> None:
        for allocation in self._copies:
            self._check(allocation)
        self._copies.clear()

    def before_write(self, buffer: Buffer) -> None:
        self.check(buffer)
        self._copies.pop(_allocation(buffer), None)

    def before_launch(self, launch: Launch) -> None:
        if not self._copies:
            return
        for allocation in set(map(_allocation, launch.buffers)):
            self._check(allocation)
        for number in launch.analysis.written:
            self._copies.pop(_allocation(launch.buffers[number]), None)

    def after_launch(self, launch: Launch) -> None:
        if not exported:
            return
        for number, box in launch.analysis.writes.boxes(launch.call, launch.read):
            buffer = launch.buffers[number]
            if buffer and buffer.key and buffer.is_computed and _core.is_exported(buffer.view):
                self.watch(buffer, box)
