"""Taichi's logging levels. Nothing is logged here, but those above `WARN` silence some warnings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

TRACE = "trace"
"""The lowest logging level, which hides no message."""
DEBUG = "debug"
"""The logging level between `ti.TRACE` and `ti.INFO`."""
INFO = "info"
"""The default logging level."""
WARN = "warn"
"""The highest logging level that shows warnings about kernels."""
ERROR = "error"
"""A logging level that hides warnings about kernels."""
CRITICAL = "critical"
"""The highest logging level, which hides warnings about kernels."""
LEVELS = TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL
_threshold = LEVELS.index(INFO)


def _rank(level: object) -> int:
    if level not in LEVELS:
        raise ValueError(f"the logging level must be one of {', '.join(LEVELS)}, not {level!r}")
    return LEVELS.index(level)


def set_logging_level(level: str) -> None:
    """Sets which messages are shown, until the next `ti.init`.

    `ti.ERROR` and `ti.CRITICAL` silence the warnings about kernels. The default is `ti.INFO`.
    """
    global _threshold
    _threshold = _rank(level)


def is_logging_effective(level: str) -> bool:
    """Whether the level is at least the one last given to `set_logging_level` or `ti.init`."""
    return _rank(level) >= _threshold


@contextmanager
def logging_level(level: str) -> Iterator[None]:
    previous = LEVELS[_threshold]
    set_logging_level(level)
    try:
        yield
    finally:
        set_logging_level(previous)
