"""Watches the functions that are not differentiated automatically, for what they read and write."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._kernels.derivatives import DerivedKernel
from taichi_lite._storage.grid import Grid
from taichi_lite.ad._buffers import Box, Buffer, box_of, grids_in
from taichi_lite.ad._launch import Launch
from taichi_lite.ad._recorder import Differentiator, Recorder
from taichi_lite.ad._trees import TreeRecord
from taichi_lite.aot._load import SavedKernel


class Observer(Recorder):
    """As it stands, it only saves what the function is about to destroy."""

    def __init__(self, recording: Differentiator, checker: Recorder | None = None) -> None:
        self._recording = recording
        self._checker = checker or Recorder()
        self._outer = recording.outer or Recorder()
        self.cleared_role = recording.cleared_role

    def _read(self, buffer: Buffer, box: Box) -> None:
        pass

    def _write(self, buffer: Buffer, box: Box) -> None:
        self._recording.keep(buffer, box)

    def _change_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        self._recording.keep_activity(tree, deactivates=deactivates)

    def _change_tree(self, tree: TreeRecord, *, deactivates: bool) -> None:
        for buffer in self._recording.buffers.in_tree(tree.sparse) if deactivates else ():
            self._write(buffer, buffer.whole())
        if not tree.holds_only_derivatives:
            self._change_activity(tree, deactivates=deactivates)

    def _observe(self, launch: Launch) -> None:
        for number, box in launch.analysis.writes.boxes(launch.call, launch.read):
            if launch.buffers[number] is not None:
                self._write(launch.buffers[number], box)
        for tree, deactivates in launch.tree_changes():
            self._change_tree(tree, deactivates=deactivates)
        for number, box in launch.analysis.reads.boxes(launch.call, launch.read):
            if launch.buffers[number] is not None:
                self._read(launch.buffers[number], box)

    def before_launch(self, kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._observe_call(kernel, args, kwargs)

    def _observe_call(
        self, kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Launch | None:
        self._outer.before_launch(kernel, args, kwargs)
        if isinstance(kernel, SavedKernel):
            # Its code is closed to us, so it may write anything.
            for buffer in self._recording.buffers:
                self._write(buffer, buffer.whole())
        elif not isinstance(kernel, DerivedKernel) and kernel._runtime is _runtime.current:
            self._observe(launch := self._recording.launches.read(kernel, args, kwargs))
            return launch
        return None

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        run = functools.partial(self._checker, function, args, kwargs)
        launch = self._observe_call(function._kernel, args, kwargs)
        return run() if launch is None else self._run(launch, run)

    def _run(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        return run_primal()

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        self._outer.note_read(grid, indices)
        buffer = self._recording.buffers.of(grid)
        self._read(buffer, box_of(buffer, indices))

    def before_write(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        self._outer.before_write(grid, indices)
        buffer = self._recording.buffers.of(grid)
        self._write(buffer, box_of(buffer, indices))
        for tree in map(self._recording.buffers.trees.of, buffer.trees):
            self._change_tree(tree, deactivates=False)

    def before_deactivation(self, sparse: _core.SparseTree) -> None:
        self._outer.before_deactivation(sparse)
        self._change_tree(self._recording.buffers.trees.of(sparse), deactivates=True)

    def deactivate(self, sparse: _core.SparseTree, perform: Callable[[], None]) -> None:
        self.before_deactivation(sparse)
        self._recording.run_deactivation(self._recording.buffers.trees.of(sparse), perform)

    def note_export(self, grid: Grid) -> None:
        self._recording.buffers.changes += 1
        self.before_write(grid, None)

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        self._checker.note_overwrite(grid, kind, given)

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        self._checker.note_element_write(grid, key, component)

    def note_opaque_use(self, value: Any, user: str) -> None:
        for grid in grids_in(value):
            self.before_write(grid, None)
