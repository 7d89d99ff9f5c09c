"""What a tape or forward mode does with a `no_grad` function."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from taichi_lite import _runtime
from taichi_lite._grid import Grid
from taichi_lite._kernel import Kernel
from taichi_lite.ad._buffers import Box, Buffer
from taichi_lite.ad._observers import Observer
from taichi_lite.ad._recorder import Differentiator, Recorder


class ConstantCall(Observer):
    """One call. What it computes is a constant.

    A buffer that it reads keeps its derivative, as `y` does in `y[i] = round(y[i])`. Where it
    assigns to any other, the derivative that had flowed there ends.
    """

    def __init__(self, recording: Differentiator, checker: Recorder | None = None) -> None:
        super().__init__(recording, checker)
        self._inputs: set[Buffer] = set()

    def _read(self, buffer: Buffer, box: Box) -> None:
        self._inputs.add(buffer)

    def _resets(self, buffer: Buffer | None) -> bool:
        if buffer is None or buffer.lost or buffer in self._inputs:
            return False
        return buffer.is_computed

    def __call__(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        kernel = function._kernel
        if type(kernel) is not Kernel or kernel._runtime is not _runtime.current:
            return super().__call__(function, args, kwargs)
        self._outer.before_launch(kernel, args, kwargs)
        launch = self._recording.launches.read(kernel, args, kwargs)
        self._observe(launch)
        launch.reset = {k for k in launch.analysis.written if self._resets(launch.buffers[k])}
        run = functools.partial(self._checker, function, args, kwargs)
        return self._recording.run_launch(launch, run) if launch.reset else run()

    def note_overwrite(self, grid: Grid, source: Grid | None) -> None:
        super().note_overwrite(grid, source)
        if self._resets(self._recording.buffers.of(grid)):
            self._recording.python_scope.cut(grid, None)

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        super().note_element_write(grid, key, component)
        if self._resets(self._recording.buffers.of(grid)):
            self._recording.python_scope.cut(grid, key, component)
