"""Chooses where frames go: a window, a notebook's cell, or nowhere."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras
from taichi_lite._gui import pictures
from taichi_lite._gui.screen import Screen


class NotebookCell(Screen):
    """One picture in the cell's output, which each frame replaces."""

    is_visible = True

    def __init__(self) -> None:
        self._display = importlib.import_module("IPython.display")
        self._handle: Any = None
        self._execution = None

    def present(self, rows: NDArray[np.uint8]) -> None:
        picture = self._display.Image(data=pictures.encode(rows, ".png"), format="png")
        # A later run of a cell has an output of its own, and may have cleared the first.
        execution = sys.modules["IPython"].get_ipython().execution_count
        if execution != self._execution:
            self._execution = execution
            self._handle = self._display.display(picture, display_id=True)
        else:
            self._handle.update(picture)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@functools.cache
def _announce_once(notice: str) -> None:
    print(notice, file=sys.stderr)


def open_screen(title: object, res: tuple[int, int], notice: str, **window_options: Any) -> Screen:
    """If there can be no window, this prints `notice` with the reason in place of its {}."""
    if _in_notebook():
        return NotebookCell()
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        _announce_once(notice.format("there is no display"))
        return Screen()
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        extras.require("pygame", "a window")
        from taichi_lite._gui.window import Window  # noqa: PLC0415 - it imports pygame

        return Window(str(title), res, **window_options)
    except (ImportError, RuntimeError) as error:  # pygame.error is a RuntimeError
        _announce_once(notice.format(error))
        return Screen()
