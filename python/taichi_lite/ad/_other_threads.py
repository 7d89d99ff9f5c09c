"""Notices the work of other threads that would make a derivative wrong, since none is recorded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from taichi_lite import _runtime
from taichi_lite._errors import TaichiRuntimeError
from taichi_lite._grid import Grid
from taichi_lite._kernel import Kernel
from taichi_lite.ad._buffers import Buffer, Buffers, FieldBuffer
from taichi_lite.ad._launch import Launches


class OtherThreads:
    """Those threads call it. They only take notes, and `check` raises on the recorded thread."""

    def __init__(self, mode: str, buffers: Buffers) -> None:
        self._mode, self._buffers = mode, buffers
        self._conflict: str | None = None
        self._has_cleared = False
        # What they have computed from values with derivatives, by key, with the kernel's name.
        self._computed: dict[object, tuple[Buffer, str]] = {}

    def protect(self, loss: Any) -> None:
        """The loss counts as used, even if this thread never touches it."""
        self._buffers.of(loss)

    def _note_write(self, buffer: Buffer) -> None:
        used = self._buffers.own.get(buffer.key)
        if used is not None and (used.needed or used.left or used.is_computed):
            self._conflict = f"a write to '{used.name}'"

    def before_write(self, grid: Grid) -> None:
        self._note_write(Buffers(self._buffers.role).of(grid))

    def before_clearing(self, role: str) -> None:
        self._has_cleared = self._has_cleared or role == self._buffers.role

    def _is_varied(self, buffer: Buffer | None) -> bool:
        if buffer is None:
            return False
        return self._buffers.own.get(buffer.key, buffer).is_varied or buffer.key in self._computed

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        kernel = function._kernel
        if type(kernel) is not Kernel or kernel._runtime is not _runtime.current:
            return
        launch = Launches(Buffers(self._buffers.role)).read(kernel, args, kwargs)
        for source, targets in launch.analysis.flows.items():
            for number in targets if self._is_varied(launch.buffers[source]) else ():
                if (target := launch.buffers[number]) and target.key and not target.is_constant:
                    self._computed[target.key] = target, kernel.name
        for number in launch.analysis.written:
            if launch.buffers[number] is not None:
                self._note_write(launch.buffers[number])

    def check(self) -> None:
        conflict = self._conflict
        for key, (_, kernel) in self._computed.copy().items():
            if key in self._buffers.own:
                conflict = f"a call of {kernel}()"
        if self._has_cleared and any(
            isinstance(each, FieldBuffer) and each.is_declared for each in self._buffers
        ):
            conflict = f"the clearing of every field's .{self._buffers.role}"
        if conflict:
            raise TaichiRuntimeError(
                f"ti.ad.{self._mode} follows its own thread only, and cannot differentiate "
                f"through {conflict} on another; do that on this thread, or outside the block"
            )
