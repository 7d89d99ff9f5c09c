"""Guards the state that all windows share in wgpu and Dear ImGui."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

from taichi_lite._base.signals import held_back

_lock = threading.RLock()


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Keeps out other threads, and Ctrl-C until the block ends.

    An interrupt is how a notebook's loop ends, and the window must work afterwards. Halfway through
    a call it would leave a lock of wgpu's held, or a frame of Dear ImGui's open.
    """
    with held_back(signal.SIGINT), _lock:
        yield
