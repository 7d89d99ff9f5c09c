"""Notices the work of other threads that would make a derivative wrong, since none is recorded."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._kernels.decorators import UserKernel
from taichi_lite._storage.grid import Grid
from taichi_lite.ad._buffers import Box, Buffer, Buffers, FieldBuffer, box_of
from taichi_lite.ad._launch import Launches


class OtherThreads:
    """Those threads call it. They only take notes, and `check` raises on the recorded thread."""

    def __init__(self, mode: str, buffers: Buffers) -> None:
        self._mode, self._buffers = mode, buffers
        self._losses: set[Buffer] = set()
        self._conflict: str | None = None
        self._has_cleared = False
        self._readers: set[int] = set()  # the threads whose Python has values with derivatives
        self._result: str | None = None  # a call that has returned such a value
        # What they have computed from values with derivatives, by key, and what computed it.
        self._computed: dict[object, tuple[Buffer, str]] = {}

    def protect(self, loss: Any) -> None:
        """The loss counts as used, even if this thread never touches it."""
        self._losses.add(self._buffers.of(loss))

    def _is_varied(self, buffer: Buffer | None) -> bool:
        if buffer is None:
            return False
        return self._buffers.own.get(buffer.key, buffer).is_varied or buffer.key in self._computed

    def _note_computed(self, buffer: Buffer | None, cause: str) -> None:
        if buffer and buffer.key and (buffer.role or buffer.can_borrow):
            self._computed[buffer.key] = buffer, cause

    def _note_write(self, buffer: Buffer, box: Box) -> None:
        if (used := self._buffers.own.get(buffer.key)) is None:
            return
        wanted = [_core.BoxSet(each) for each in (used.needed, used.left) if each]
        if used.is_computed or any(each.take(box) is not None for each in wanted):
            self._conflict = f"a write to '{used.name}'"

    def note_read(self, grid: Grid) -> None:
        if self._is_varied(Buffers(self._buffers.role).of(grid)):
            self._readers.add(threading.get_ident())

    def before_write(self, grid: Grid, indices: Sequence[int] | None) -> None:
        buffer = Buffers(self._buffers.role).of(grid)
        self._note_write(buffer, box_of(buffer, indices))
        for sparse in buffer.trees:
            self.before_tree_change(sparse)
        if threading.get_ident() in self._readers:
            self._note_computed(buffer, "what Python computes")

    def before_tree_change(self, sparse: _core.SparseTree) -> None:
        tree = self._buffers.trees.known.get(sparse)
        if tree is not None and (tree.is_used or tree.is_saved):
            self._conflict = "a change to the active cells of a sparse field"

    def before_clearing(self, role: str) -> None:
        self._has_cleared = self._has_cleared or role == self._buffers.role

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        kernel = function._kernel
        if type(kernel) is not UserKernel or kernel._runtime is not _runtime.current:
            return
        launch = Launches(Buffers(self._buffers.role)).read(kernel, args, kwargs)
        analysis, cause = launch.analysis, f"a call of {kernel.name}()"
        for source, targets in analysis.flows.items():
            for number in targets if self._is_varied(launch.buffers[source]) else ():
                self._note_computed(launch.buffers[number], cause)
        if any(self._is_varied(launch.buffers[number]) for number in analysis.returned):
            self._readers.add(threading.get_ident())
            self._result = cause
        for tree, _ in launch.tree_changes():
            self.before_tree_change(tree.sparse)
        for number, box in analysis.writes.boxes(launch.call, launch.read):
            if launch.buffers[number] is not None:
                self._note_write(launch.buffers[number], box)

    def note_store(self, buffer: Buffer) -> None:
        """The recorded thread's Python stores floats, which may be another's results."""
        if self._result:
            self._note_computed(buffer, self._result)

    def check(self) -> None:
        conflict = self._conflict
        for key, (_, cause) in self._computed.copy().items():
            if (used := self._buffers.own.get(key)) and (used.is_used or used in self._losses):
                conflict = cause
        if self._has_cleared and any(
            isinstance(each, FieldBuffer) and each.is_declared for each in self._buffers
        ):
            conflict = f"the clearing of every field's .{self._buffers.role}"
        if conflict:
            raise TaichiRuntimeError(
                f"ti.ad.{self._mode} follows its own thread only, and cannot differentiate "
                f"through {conflict} on another; do that on this thread, or outside the block"
            )
