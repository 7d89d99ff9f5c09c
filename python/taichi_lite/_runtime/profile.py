"""The launch times that a runtime records under `kernel_profiler=True`."""

from __future__ import annotations

import time
from collections.abc import Callable

from taichi_lite._base import _core


class Profile:
    def __init__(self, core: _core.Runtime) -> None:
        self._core = core
        # The name and the seconds of each launch, in order.
        self.launches: list[tuple[str, float]] = []

    def start(self, name: str) -> Callable[[], None]:
        """Starts timing a launch that is compiled already, and gives the function that stops."""
        self._core.synchronize()
        began = time.perf_counter()

        def stop() -> None:
            self._core.synchronize()
            self.launches.append((name, time.perf_counter() - began))

        return stop
