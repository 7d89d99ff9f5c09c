"""Changes what a signal does for the length of a block."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from taichi_lite._base import _core


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def handling(number: signal.Signals, handler: Callable[[int, object], None]) -> Iterator[None]:
    # No handler runs on another thread, and one that was set outside Python could not be put back.
    if not is_main_thread() or signal.getsignal(number) is None:
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
        _core.note_new_signal_handler()  # or Ctrl-C might not stop the next kernel


@contextlib.contextmanager
def held_back(*numbers: signal.Signals) -> Iterator[None]:
    """The first of these signals to arrive takes effect at the end of the block."""
    held: list[int] = []
    try:
        with contextlib.ExitStack() as stack:
            for number in numbers:
                stack.enter_context(handling(number, lambda arrived, _: held.append(arrived)))
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
