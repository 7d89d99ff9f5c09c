"""Hands each frame that any window shows to whoever is filming the program."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

_Listener = Callable[[object, Callable[[], NDArray[np.uint8]]], None]

# The program that is filmed makes its own windows, so nothing can be passed to them.
_listener: _Listener | None = None


@contextlib.contextmanager
def sent_to(listener: _Listener) -> Iterator[None]:
    """Within this block, `add_frame` passes its arguments to the listener."""
    global _listener
    previous, _listener = _listener, listener
    try:
        yield
    finally:
        _listener = previous


def is_active() -> bool:
    """A film has its own frame rate, so a window that is being filmed need not keep pace."""
    return _listener is not None


def add_frame(owner: object, rows: Callable[[], NDArray[np.uint8]]) -> None:
    """Offers the frame of the window `owner`. After a film's last frame this does not return.

    `rows` gives RGB bytes, row by row from the top. It is called only if the frame is wanted.
    """
    if _listener is not None:
        _listener(owner, rows)
