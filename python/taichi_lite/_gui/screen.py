"""Where `ti.GUI` and `ti.ui` show their frames."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui import recording
from taichi_lite._gui.events import Event

USUAL_REFRESH_RATE = 60


class Screen:
    """The base class shows nothing and has no events, which serves offscreen drawing."""

    is_visible = has_events = False
    _last_frame_time = 0.0

    def present(self, rows: NDArray[np.uint8]) -> None:
        """Shows RGB bytes, whose rows run from the top."""

    def present_bgra(self, rows: NDArray[np.uint8]) -> None:
        """The same, from the order of bytes that displays have. Alpha is ignored."""
        self.present(rows.take([2, 1, 0], axis=2))

    def keep_pace(self, rate: float | None) -> None:
        """Waits so that frames come at most `rate` a second, if somebody is watching them."""
        if self.is_visible and rate and not recording.is_active():
            now = time.perf_counter()
            self._last_frame_time = max(now, self._last_frame_time + 1 / rate)
            time.sleep(self._last_frame_time - now)

    def refresh_rate(self) -> int:
        return USUAL_REFRESH_RATE

    def size(self) -> tuple[int, int] | None:
        """The size in pixels, if it has one of its own."""
        return None

    def poll(self) -> list[Event]:
        return []

    def close(self) -> None:
        pass
