"""Hands each frame that any window shows to whoever is filming the program."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Recorder = Callable[[object, Callable[[], NDArray[np.uint8]]], None]

# The program that is filmed makes its own windows, so nothing can be passed to them.
_recorder: Recorder | None = None


@contextlib.contextmanager
def sent_to(recorder: Recorder) -> Iterator[None]:
    """Within this block, `add_frame` passes its arguments to the recorder."""
    global _recorder
    previous, _recorder = _recorder, recorder
    try:
        yield
    finally:
        _recorder = previous


def is_active() -> bool:
    """A film has its own frame rate, so a window that is being filmed need not keep pace."""
    return _recorder is not None


def add_frame(owner: object, rows: Callable[[], NDArray[np.uint8]]) -> None:
    """Offers the frame of the window `owner`. After a film's last frame this does not return.

    `rows` gives RGB bytes, row by row from the top. It is called only if the frame is wanted.
    """
    if _recorder is not None:
        _recorder(owner, rows)
