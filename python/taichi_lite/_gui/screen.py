"""Where a GUI shows its frames. This base shows nothing, which serves offscreen drawing."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui.events import Event


class Screen:
    """The base class shows nothing and has no events."""

    is_visible = has_events = False

    def present(self, rows: NDArray[np.uint8]) -> None:
        """Shows RGB bytes, whose rows run from the top."""

    def poll(self) -> list[Event]:
        return []

    def close(self) -> None:
        pass
