"""What a tape or forward mode does with a `no_grad` function."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from taichi_lite._storage.grid import Grid
from taichi_lite.ad._buffers import Box, Buffer, saved_box
from taichi_lite.ad._launch import Launch, lasting_values
from taichi_lite.ad._observers import Observer
from taichi_lite.ad._recorder import Differentiator, Recorder, recording_with


def _is_live(buffer: Buffer) -> bool:
    return buffer.role is not None and not buffer.lost and (buffer.is_used or buffer.is_computed)


class _Detour:
    """Gives elements their derivatives back once they have their values back.

    That is so when a program saves its state, simulates a preview and loads the state again.
    """

    def __init__(self, recorder: Differentiator, buffer: Buffer, box: Box) -> None:
        self.is_reloaded = False  # the last write may have come from a copy of the buffer
        self._values = saved_box(buffer.view, box)
        self._save = functools.partial(saved_box, buffer.derivative_view(), box)
        # Reverse mode meets the two ends in the opposite order.
        self._saved: list[Any] = []
        if recorder.role == "grad":
            recorder.add_step(_nothing, functools.partial(_restore, self._saved))
        else:
            self._saved.append(self._save())

    def try_to_end(self, recorder: Differentiator) -> bool:
        if not self.is_reloaded or not self._values.is_current():
            return False
        saved, save = self._saved, self._save
        if recorder.role == "grad":
            recorder.add_step(_nothing, lambda: saved.append(save()))
        else:
            _restore(saved)
        return True


def _restore(saved: list[Any]) -> None:
    while saved:
        saved.pop().restore()


def _nothing() -> None:
    pass


class ConstantCall(Observer):
    """One call. What it computes is a constant.

    An element whose new value comes from its old one keeps its derivative, as in
    `y[i] = round(y[i])`. Any other assignment ends that, unless the buffer is yet to be used.
    """

    def __init__(self, recording: Differentiator, checker: Recorder | None = None) -> None:
        super().__init__(recording, checker)
        self._origins: dict[Buffer, set[Buffer]] = defaultdict(set)  # of what it has written
        self._read_by_python: set[Buffer] = set()  # with their origins

    def run(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        recorder = self._recording
        with recorder.looking_away(), recording_with(self):
            result = function(*args, **kwargs)
        for buffer, detour in list(recorder.detours.items()):
            if detour.try_to_end(recorder):
                del recorder.detours[buffer]
        return result

    def _write(self, buffer: Buffer, box: Box) -> None:
        super()._write(buffer, box)
        if buffer.key and _is_live(buffer) and buffer not in self._recording.detours:
            self._recording.detours[buffer] = _Detour(self._recording, buffer, box)

    def _note_source(self, buffer: Buffer, *, is_memory: bool) -> None:
        if buffer in self._recording.detours:
            is_saved = buffer.is_copied or any(each.is_computed for each in self._origins[buffer])
            self._recording.detours[buffer].is_reloaded = is_memory and is_saved

    def _follow(self, launch: Launch) -> set[int]:
        """Notes where the kernel's outputs come from, and gives those that it resets."""
        held, buffers = launch.analysis.held_constant(), launch.buffers
        pairs = [
            (buffers[source], buffers[target])
            for target, sources in held.sources.items()
            for source in sources - {target}
            if buffers[source] and buffers[target]
        ]
        for source, target in pairs * len(held.sources):
            self._origins[target] |= {source, *self._origins[source]}
            source.is_copied = True
        for number in filter(buffers.__getitem__, launch.analysis.written):
            if number not in held.reset:
                self._recording.factors.note_unfollowed(buffers[number])
            self._note_source(buffers[number], is_memory=number in held.sources)
        live = [(k, buffers[k]) for k in held.reset if _is_live(buffers[k])]
        return {number for number, buffer in live if buffer not in self._origins[buffer]}

    def _run(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        reset = self._follow(launch)
        if not reset and not any(deactivates for _, deactivates in launch.tree_changes()):
            return run_primal()
        function = launch.analysis.resetting()
        values = lasting_values(launch.analysis, launch.given)
        launch = self._recording.launches.read(function._kernel, tuple(values), {})
        launch.reset = reset
        return self._recording.run_launch(launch, functools.partial(function, *values))

    def note_read(self, grid: Grid, indices: tuple[int, ...] | None) -> None:
        super().note_read(grid, indices)
        buffer = self._recording.buffers.of(grid)
        buffer.is_copied = True
        self._read_by_python |= {buffer, *self._origins[buffer]}

    def _assign(self, grid: Grid, origins: set[Buffer], *place: Any) -> None:
        buffer = self._recording.buffers.of(grid)
        if buffer in origins:
            self._recording.factors.note_unfollowed(buffer)
        elif _is_live(buffer):
            self._recording.python_scope.cut(grid, *place)
        self._origins[buffer] |= origins - {buffer}

    def note_overwrite(self, grid: Grid, kind: str, given: Any) -> None:
        super().note_overwrite(grid, kind, given)
        origins = self._read_by_python if kind == "load" else set()
        if kind == "copy":
            source = self._recording.buffers.of(given)
            origins = {source, *self._origins[source]}
        self._assign(grid, origins, None)
        self._note_source(self._recording.buffers.of(grid), is_memory=kind != "fill")

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        super().note_element_write(grid, key, component)
        self._assign(grid, self._read_by_python, key, component)
        self._note_source(self._recording.buffers.of(grid), is_memory=True)
